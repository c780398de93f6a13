//! Materialized views take no rows. A clone has them as they are, and a dump computes them again.

use super::refill::Unlike;
use super::session::Session;
use crate::Result;
use crate::resource::database::contents::Contents;

/// Each after those that it reads, also through plain views.
const IN_ORDER: &str = "
    WITH RECURSIVE depths(view, depth) AS (
        SELECT oid, 0 FROM pg_class WHERE relkind = 'm'
        UNION
        SELECT ev_class, depth + 1 FROM depths
          JOIN pg_depend ON refobjid = view AND refclassid = 'pg_class'::regclass AND classid = 'pg_rewrite'::regclass
          JOIN pg_rewrite ON pg_rewrite.oid = objid
         WHERE ev_class <> view AND depth < 100)
    SELECT view::regclass::text AS name FROM depths JOIN pg_class ON pg_class.oid = view
     WHERE relkind = 'm' AND relispopulated GROUP BY view ORDER BY max(depth), view";

/// None while a spare, which holds `held`, has the very rows that the source's views have. Otherwise all.
pub fn to_compute(source: &mut Session, held: &Contents, unlike: &Unlike) -> Result<Vec<String>> {
    if !source.holds("EXISTS (SELECT FROM pg_class WHERE relkind = 'm')", &[])? {
        return Ok(Vec::new());
    }
    let views: Vec<String> = source.column(IN_ORDER, &[])?;
    let was_computed = |name: &String| {
        let part = held.tables.get(name);
        part.is_none_or(|part| part.filled_from.is_some())
    };
    let differs = |name: &String| unlike.contains_key(name) || was_computed(name);
    Ok(if views.iter().any(differs) {
        views
    } else {
        Vec::new()
    })
}
