//! Materialized views. A clone has them as they are, but a dump computes them again, which gives other
//! rows if their tables have changed since.

use super::session::{Session, literal};
use crate::Result;

/// The materialized views that have been computed.
pub fn populated(session: &mut Session) -> Result<Vec<String>> {
    let sql = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND relispopulated";
    session.column(sql, &[])
}

/// Gives a view the rows that it has in the source. That takes a superuser, and a transaction.
///
/// No statement writes to such a view, so it counts as a table until the rows are in.
pub fn fill(view: &str, source: &mut Session, target: &mut Session) -> Result<()> {
    let name = literal(view);
    let declare = |kind: char| {
        format!(
            "UPDATE pg_class SET relkind = '{kind}', relispopulated = true WHERE oid = {name}::regclass"
        )
    };
    target.execute(&declare('r'))?;
    target.execute(&format!("TRUNCATE {view}"))?;
    source.send_rows(&format!("(TABLE {view})"), target, view)?;
    target.execute(&declare('m'))
}

/// Gives the views of a database that a dump has filled the rows of the source's. Returns those for which
/// this role cannot.
pub fn make_exact(
    views: Vec<String>,
    source: &mut Session,
    target: &mut Session,
    is_superuser: bool,
) -> Result<Vec<String>> {
    // A view is locked while the application computes it.
    source.execute("SET LOCAL lock_timeout = '30s'")?;
    target.begin_writing()?;
    let computed = populated(target)?;
    let mut inexact = Vec::new();
    for view in views {
        if computed.contains(&view) && digest(&view, source)? == digest(&view, target)? {
            continue;
        }
        if is_superuser {
            fill(&view, source, target)?;
        } else {
            inexact.push(view);
        }
    }
    target.execute("COMMIT")?;
    Ok(inexact)
}

/// A hash of a view's rows, in whatever order they are.
fn digest(view: &str, session: &mut Session) -> Result<Option<String>> {
    let sql = format!("SELECT sum(hashtextextended(ROW(each.*)::text, 0))::text FROM {view} each");
    session.value(&sql, &[])
}
