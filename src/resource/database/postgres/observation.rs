//! Reads what a database holds at one moment, without writing to it or locking a row.
//!
//! A part's fingerprint is a hash of where each of its rows lies and of the transaction that wrote it. Any
//! change alters that, and a clone of the files has the same. Reading it takes a scan.
//!
//! The server's counts of written rows spare that scan, but only while they are provably complete: a
//! session reports its writes up to 10 s late.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{Cluster, SESSIONS};
use super::session::{Session, literal, table_array};
use crate::Result;
use crate::resource::database::contents::{Contents, Counting, Part};
use crate::resource::failed;

const ROWS_FINGERPRINT: &str =
    "count(*) || ':' || coalesce(sum(hashtidextended(ctid, xmin::text::int8)), 0)";

/// Each relation of the user's, and each catalog, with its kind, its file and its count of writes.
const RELATIONS: &str = "
    SELECT format('%s.%I', relnamespace::regnamespace, relname),
           CASE WHEN oid < 16384 THEN 'c' ELSE relkind END::\"char\", relfilenode,
           pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid)
      FROM pg_catalog.pg_class
     WHERE relkind IN ('r', 'm', 'S') AND relispopulated AND relpersistence <> 't' AND NOT relisshared
       AND relnamespace::regnamespace::text <> 'information_schema'
       AND oid NOT IN ('pg_catalog.pg_statistic'::regclass, 'pg_catalog.pg_statistic_ext_data'::regclass)";

/// The catalogs whose rows also change without the schema, with the part of each that counts.
const BY_CONTENT: [(&str, &str); 3] = [
    (
        "pg_catalog.pg_class",
        "SELECT (oid, relname, relnamespace, reltype, reloftype, relowner, relam, reltablespace, relpersistence, relkind,
                 relrowsecurity, relforcerowsecurity, relispopulated, relreplident, relacl, reloptions, relpartbound)::text
           FROM pg_class",
    ),
    (
        "pg_catalog.pg_namespace",
        "SELECT (oid, nspname, nspowner, nspacl)::text FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'",
    ),
    // Only a superuser may read this catalog, but anyone its view.
    ("pg_catalog.pg_user_mapping", "SELECT mapping::text FROM pg_user_mappings mapping"),
];
const LARGE_OBJECTS: &str = "pg_catalog.pg_largeobject";

/// A look at a database, in a transaction that stays open for whoever wants to copy from that moment.
pub struct Observation<'a> {
    pub session: Session,
    /// A part has its earlier fingerprint if the counts prove it unchanged, and else none until it is read.
    pub contents: Contents,
    pub earlier: Option<&'a Contents>,
    catalogs: Vec<String>,
    is_superuser: bool,
    is_schema_in_doubt: bool,
    tables_in_doubt: BTreeSet<String>,
}

/// The relations of a database, with their counts at one moment.
#[derive(Default)]
pub struct Relations {
    /// With the writes to all catalogs.
    pub schema: Part,
    pub tables: BTreeMap<String, Part>,
    pub catalogs: Vec<String>,
    sequences: Vec<String>,
}

impl Relations {
    pub fn read(session: &mut Session) -> Result<Self> {
        let mut relations = Self::default();
        for row in session.rows(RELATIONS, &[])? {
            let name: String = row.get(0);
            let writes: i64 = row.get(3);
            match row.get::<_, i8>(1) as u8 {
                b'c' => {
                    *relations.schema.writes.get_or_insert(0) += writes;
                    relations.catalogs.push(name);
                }
                b'S' => relations.sequences.push(name),
                _ => {
                    let part = Part {
                        file: row.get(2),
                        writes: Some(writes),
                        ..Part::default()
                    };
                    relations.tables.insert(name, part);
                }
            }
        }
        relations.catalogs.sort();
        Ok(relations)
    }
}

impl<'a> Observation<'a> {
    /// `earlier` is what an earlier look has found.
    pub fn begin(cluster: &Cluster, database: &str, earlier: Option<&'a Contents>) -> Result<Self> {
        Self::begin_in(cluster.session_on(database)?, cluster, database, earlier)
    }

    pub fn begin_in(
        mut session: Session,
        cluster: &Cluster,
        database: &str,
        earlier: Option<&'a Contents>,
    ) -> Result<Self> {
        // Counts from before the moment have no write that the fingerprints lack, and so suit a later look.
        // Counts from after it have every write that the fingerprints would, and so suit this one.
        let before = Relations::read(&mut session)?;
        session.begin_reading()?;
        let earlier_counting = earlier.and_then(|earlier| earlier.counting.as_ref());
        let has_reported = match earlier_counting {
            Some(counting) => all_have_reported(&mut session, cluster, database, counting.at)?,
            None => false,
        };
        let after = Relations::read(&mut session)?;
        let counting = counting(&mut session, database)?;
        let counts_prove =
            has_reported && earlier_counting.is_some_and(|earlier| earlier.era == counting.era);

        // Returns the part, and whether it is in doubt.
        let judge = |now: Part, just_before: Option<&Part>, earlier: Option<&Part>| {
            let is_proven = |earlier: &&Part| {
                counts_prove && earlier.writes == now.writes && earlier.file == now.file
            };
            let proven = earlier.filter(is_proven);
            let part = Part {
                file: now.file,
                writes: just_before.and_then(|part| part.writes),
                ..proven.cloned().unwrap_or_default()
            };
            (part, proven.is_none())
        };
        let (schema, is_schema_in_doubt) = judge(
            after.schema,
            Some(&before.schema),
            earlier.map(|earlier| &earlier.schema),
        );
        let mut tables = BTreeMap::new();
        let mut tables_in_doubt = BTreeSet::new();
        for (name, now) in after.tables {
            let earlier = earlier.and_then(|earlier| earlier.tables.get(&name));
            let (part, is_in_doubt) = judge(now, before.tables.get(&name), earlier);
            if is_in_doubt {
                tables_in_doubt.insert(name.clone());
            }
            tables.insert(name, part);
        }
        Ok(Self {
            contents: Contents {
                schema,
                tables,
                sequences: positions(&mut session, &after.sequences)?,
                counting: Some(counting),
            },
            session,
            earlier,
            catalogs: after.catalogs,
            is_superuser: cluster.is_superuser,
            is_schema_in_doubt,
            tables_in_doubt,
        })
    }

    pub fn fingerprint_schema(&mut self) -> Result<()> {
        if self.contents.schema.fingerprint.is_none() {
            let fingerprint =
                schema_fingerprint(&mut self.session, &self.catalogs, self.is_superuser)?;
            let earlier = self.earlier.map(|earlier| &earlier.schema);
            self.contents.schema.set_fingerprint(fingerprint, earlier);
        }
        Ok(())
    }

    pub fn fingerprint_tables(&mut self) -> Result<()> {
        let unread = self
            .contents
            .tables
            .iter()
            .filter(|(_, part)| part.fingerprint.is_none());
        let unread: Vec<String> = unread.map(|(name, _)| name.clone()).collect();
        self.fingerprint_these(&unread)
    }

    fn fingerprint_these(&mut self, tables: &[String]) -> Result<()> {
        for (name, fingerprint) in table_fingerprints(&mut self.session, tables)? {
            let earlier = self.earlier.and_then(|earlier| earlier.tables.get(&name));
            self.contents
                .tables
                .entry(name)
                .or_default()
                .set_fingerprint(fingerprint, earlier);
        }
        require_not_rewritten(&mut self.session, tables)
    }

    /// Whether nothing has changed since the earlier look. It reads only what the counts leave in doubt.
    pub fn proves_unchanged(&mut self) -> Result<bool> {
        let Some(earlier) = self.earlier else {
            return Ok(false);
        };
        if self.contents.sequences != earlier.sequences
            || !self.contents.tables.keys().eq(earlier.tables.keys())
        {
            return Ok(false);
        }
        if self.is_schema_in_doubt {
            self.fingerprint_schema()?;
            if self.contents.schema.fingerprint != earlier.schema.fingerprint {
                return Ok(false);
            }
        }
        for name in self.tables_in_doubt.clone() {
            let Some(earlier_fingerprint) = &earlier.tables[&name].fingerprint else {
                return Ok(false);
            };
            self.fingerprint_these(std::slice::from_ref(&name))?;
            if self.contents.tables[&name].fingerprint.as_ref() != Some(earlier_fingerprint) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Whether the counts have every write since the time `since`. Each session must have committed nothing
/// since then, or have been idle for long enough to report it. One that has gone has reported.
fn all_have_reported(
    session: &mut Session,
    cluster: &Cluster,
    database: &str,
    since: f64,
) -> Result<bool> {
    // Before 15, reports travel in datagrams, and can be lost.
    if cluster.version < 15 {
        return Ok(false);
    }
    // Ramet's own sessions only read. Behind a pooler, another client may have had one just before.
    let is_ramets = if cluster.is_pooled {
        "false"
    } else {
        "application_name = 'ramet'"
    };
    let has_reported = format!(
        "{is_ramets} OR backend_type = 'client backend' AND CASE
             WHEN state = 'idle' THEN query = '' OR state_change < greatest(to_timestamp({since}), now() - interval '12 s')
             WHEN state LIKE 'idle in%' THEN state_change < to_timestamp({since})
         END"
    );
    let condition = format!(
        "current_setting('track_counts')::bool AND NOT EXISTS (SELECT FROM {SESSIONS} AND ({has_reported}) IS NOT TRUE)"
    );
    session.holds(&condition, &[database])
}

fn counting(session: &mut Session, database: &str) -> Result<Counting> {
    // A crash resets the statistics of the background writer too, and sets their time.
    let sql = "SELECT concat_ws(' ', oid, extract(epoch FROM pg_stat_get_db_stat_reset_time(oid)),
                                extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())),
                      extract(epoch FROM now())::float8, txid_snapshot_xmin(txid_current_snapshot()), oid
                 FROM pg_database WHERE datname = $1";
    let row = session
        .rows(sql, &[database])?
        .pop()
        .ok_or_else(|| failed(format!("the database {database} is gone")))?;
    Ok(Counting {
        era: row.get(0),
        at: row.get(1),
        horizon: row.get(2),
        database: row.get(3),
    })
}

/// What the new clone `database` holds, given what its template does. Its counts start from zero.
pub fn of_clone(template: &Contents, cluster: &mut Cluster, database: &str) -> Result<Contents> {
    let mut contents = template.clone();
    for part in contents.tables.values_mut().chain([&mut contents.schema]) {
        part.writes = Some(0);
    }
    contents.counting = Some(counting(&mut cluster.admin, database)?);
    Ok(contents)
}

/// The text that a query gives for each name.
fn query_each(
    session: &mut Session,
    names: &[String],
    query: impl Fn(&str) -> String,
) -> Result<BTreeMap<String, String>> {
    let queries: Vec<String> = names.iter().map(|name| query(name)).collect();
    Ok(names
        .iter()
        .cloned()
        .zip(session.texts(&queries)?)
        .collect())
}

fn positions(session: &mut Session, sequences: &[String]) -> Result<BTreeMap<String, String>> {
    query_each(session, sequences, |name| {
        format!("SELECT last_value || ', ' || is_called FROM {name}")
    })
}

pub fn table_fingerprints(
    session: &mut Session,
    tables: &[String],
) -> Result<BTreeMap<String, String>> {
    // Rewriting a table moves its rows, so the same places in another file prove nothing.
    query_each(session, tables, |name| {
        let file = format!("pg_relation_filenode({})", literal(name));
        format!("SELECT {ROWS_FINGERPRINT} || ':' || {file} FROM ONLY {name}")
    })
}

/// The number of a table's rows, with which its fingerprint begins.
pub fn row_count(table: &Part) -> Option<u64> {
    table.fingerprint.as_ref()?.split(':').next()?.parse().ok()
}

pub fn schema_fingerprint(
    session: &mut Session,
    catalogs: &[String],
    is_superuser: bool,
) -> Result<String> {
    let mut readable = catalogs.to_vec();
    if !is_superuser {
        if session.holds("EXISTS (SELECT FROM pg_largeobject_metadata)", &[])? {
            return Err(failed(
                "only a superuser can tell whether large objects have changed",
            ));
        }
        readable.retain(|name| name != LARGE_OBJECTS);
    }
    let fingerprints = query_each(session, &readable, |name| {
        match BY_CONTENT.iter().find(|(catalog, _)| *catalog == name) {
            Some((_, query)) => {
                format!("SELECT sum(hashtextextended(content, 0)) FROM ({query}) each (content)")
            }
            None => format!("SELECT {ROWS_FINGERPRINT} FROM {name}"),
        }
    })?;
    Ok(crate::text::short_hash(format!("{fingerprints:?}")))
}

/// A table that was emptied or rewritten after the transaction's moment looks empty to it. Call this
/// once the tables have been read, and so are locked against that.
pub fn require_not_rewritten(session: &mut Session, tables: &[String]) -> Result<()> {
    let was_rewritten = format!(
        "EXISTS (SELECT FROM pg_class WHERE oid = ANY ({}) AND relfilenode <> pg_relation_filenode(oid))",
        table_array(tables)
    );
    if !tables.is_empty() && session.holds(&was_rewritten, &[])? {
        return Err(failed(
            "a table was emptied or rewritten while it was being read",
        ));
    }
    Ok(())
}
