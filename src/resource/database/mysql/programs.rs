//! A database's *programs*: its routines, views, triggers and events, and the defaults that name a sequence.
//!
//! MySQL cannot rename a database, and moves a table to another only if it has no trigger. An event
//! would go on changing a snapshot. So a sealed database has only tables, one of which lists its programs.

use mysql::prelude::Queryable;

use super::names::runs_strings;
use super::session::{Relations, Session};
use super::sql::{
    OWNER_PROCEDURE, PROGRAMS_TABLE, TRUST_CREATORS, for_database, has_code, quoted, sql_error,
};
use crate::resource::failed;
use crate::text::{regex, short_hash};
use crate::{Context, Result};

/// The error for a view that names a table or a column which is gone.
const INVALID_VIEW: u16 = 1356;

#[derive(Debug)]
struct Program {
    /// As in `SHOW CREATE`, or `DEFAULT`.
    kind: String,
    sql_mode: String,
    time_zone: Option<String>,
    definition: String,
}

/// In an order in which they can be made, but for views that rest on others.
#[derive(Debug)]
pub struct Programs(Vec<Program>);

/// The kind and the name of each program that is in force.
fn in_force(session: &mut Session, relations: &Relations) -> mysql::Result<Vec<(String, String)>> {
    let routines = "SELECT routine_type, routine_name FROM information_schema.routines
                     WHERE routine_schema = DATABASE() AND routine_name <> ? ORDER BY 1, 2";
    let triggers = "SELECT 'TRIGGER', trigger_name FROM information_schema.triggers
                     WHERE trigger_schema = DATABASE() ORDER BY action_order, trigger_name";
    let events = "SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = DATABASE() ORDER BY 2";
    let mut all = session.connection.exec(routines, (OWNER_PROCEDURE,))?;
    all.extend(
        relations
            .views
            .iter()
            .map(|name| ("VIEW".into(), name.clone())),
    );
    all.extend(session.connection.query(triggers)?);
    all.extend(session.connection.query(events)?);
    Ok(all)
}

impl Programs {
    /// Fails for one that could not be pointed at a copy.
    pub fn read(session: &mut Session, relations: &Relations, cx: &Context) -> Result<Self> {
        if relations.is_sealed {
            let sql = format!(
                "SELECT kind, sql_mode, time_zone, definition FROM {PROGRAMS_TABLE} ORDER BY position"
            );
            let program = |(kind, sql_mode, time_zone, definition)| Program {
                kind,
                sql_mode,
                time_zone,
                definition,
            };
            return session
                .connection
                .query_map(sql, program)
                .map(Self)
                .map_err(sql_error);
        }
        let mut shown = Vec::new();
        for (kind, name) in in_force(session, relations).map_err(sql_error)? {
            shown.push((session.show(&kind, &name).map_err(sql_error)?, kind, name));
        }

        let names = session.names(relations);
        let mut programs = Vec::new();
        for (table, column, default) in session.sequence_defaults(relations).map_err(sql_error)? {
            let definition = format!(
                "ALTER TABLE {} ALTER {} SET DEFAULT ({default})",
                quoted(&table),
                quoted(&column)
            );
            programs.push(Program {
                kind: "DEFAULT".into(),
                sql_mode: String::new(),
                time_zone: None,
                definition: names.retarget(&definition),
            });
        }
        let any_runs_strings = shown
            .iter()
            .any(|(shown, ..)| runs_strings(&shown.definition));
        for (shown, kind, name) in shown {
            let definition = names.retarget(&shown.definition);
            if definition.contains(char::REPLACEMENT_CHARACTER) {
                return Err(failed(format!("{kind} {name} has bytes that are no text"))
                    .hint("Write them as a hexadecimal literal."));
            }
            if names.may_still_reach_source(&definition, any_runs_strings) {
                let source = &session.database;
                return Err(failed(format!(
                    "{kind} {name} names {source} in a way that ramet cannot point at the copy, which could then change {source}"
                ))
                .hint("Leave the database's name out there, or use DATABASE()."));
            }
            let mut program = Program {
                kind,
                sql_mode: shown.sql_mode,
                time_zone: shown.time_zone,
                definition,
            };
            if program.kind == "VIEW" && is_broken_view(session, &name) {
                program = stand_in_for(program, &name, cx);
            }
            programs.push(program);
        }
        Ok(Self(programs))
    }

    pub fn fingerprint(&self) -> String {
        short_hash(format!("{:?}", self.0))
    }

    /// With the binary log on, only a privileged user may make triggers and functions.
    pub fn require_allowed(&self, session: &mut Session) -> Result<()> {
        if !self
            .0
            .iter()
            .any(|program| ["TRIGGER", "FUNCTION"].contains(&program.kind.as_str()))
        {
            return Ok(());
        }
        let connection = &mut session.connection;
        let is_guarded: Option<bool> = connection
            .query_first("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators")
            .map_err(sql_error)?;
        let grants: Vec<String> = connection.query("SHOW GRANTS").map_err(sql_error)?;
        let privileged =
            regex(r"\b(ALL PRIVILEGES|SUPER|SET_ANY_DEFINER|SET_USER_ID)\b.* ON \*\.\*");
        if is_guarded == Some(true) && !grants.iter().any(|grant| privileged.is_match(grant)) {
            return Err(failed(format!(
                "{} has triggers or functions, which this user may not make while the binary log is on",
                session.database
            ))
            .hint(TRUST_CREATORS));
        }
        Ok(())
    }

    /// Lists them in the session's database, which thereby counts as sealed. The list appears whole.
    pub fn store(&self, session: &mut Session) -> mysql::Result<()> {
        let staged = format!("{PROGRAMS_TABLE}_new");
        session.execute(&format!("DROP TABLE IF EXISTS {PROGRAMS_TABLE}, {staged}"))?;
        session.execute(&format!(
            "CREATE TABLE {staged} (position INT PRIMARY KEY, kind TEXT, sql_mode TEXT, time_zone TEXT, definition LONGTEXT) CHARSET utf8mb4"
        ))?;
        let rows = self.0.iter().enumerate().map(|(position, program)| {
            (
                position,
                &program.kind,
                &program.sql_mode,
                &program.time_zone,
                &program.definition,
            )
        });
        session
            .connection
            .exec_batch(format!("INSERT INTO {staged} VALUES (?, ?, ?, ?, ?)"), rows)?;
        session.execute(&format!("RENAME TABLE {staged} TO {PROGRAMS_TABLE}"))
    }

    fn install(&self, session: &mut Session) -> mysql::Result<()> {
        // A view may rest on others, so go round until none is left or none can be made.
        let mut left: Vec<&Program> = self.0.iter().collect();
        while !left.is_empty() {
            let before = left.len();
            let mut failure = None;
            for program in std::mem::take(&mut left) {
                session.connection.exec_drop(
                    "SET sql_mode = ?, time_zone = ?",
                    (
                        &program.sql_mode,
                        program.time_zone.as_deref().unwrap_or("+00:00"),
                    ),
                )?;
                match session.execute(&for_database(&program.definition, &session.database)) {
                    Err(error) if program.kind == "VIEW" => {
                        failure = Some(error);
                        left.push(program);
                    }
                    made => made?,
                }
            }
            let made_none = left.len() == before;
            if made_none && let Some(failure) = failure {
                return Err(failure);
            }
        }
        Ok(())
    }
}

fn is_broken_view(session: &mut Session, view: &str) -> bool {
    let tried = session.execute(&format!("SELECT 1 FROM {} LIMIT 0", quoted(view)));
    tried.is_err_and(|error| has_code(&error, INVALID_VIEW))
}

/// No server makes a view whose table or column is gone. So its definition goes into a procedure, which is
/// checked only when it is called.
fn stand_in_for(view: Program, name: &str, cx: &Context) -> Program {
    let procedure = format!("ramet_view_{}", short_hash(&view.definition));
    cx.warn(format!(
        "the view {name} names something that is gone; in a copy, `CALL {procedure}()` makes it once that is back"
    ));
    Program {
        kind: "PROCEDURE".into(),
        definition: format!(
            "CREATE PROCEDURE IF NOT EXISTS {procedure}() {}",
            view.definition
        ),
        ..view
    }
}

/// Takes all programs out of force.
pub fn drop_all(session: &mut Session) -> mysql::Result<()> {
    let relations = session.relations()?;
    for (kind, name) in in_force(session, &relations)? {
        session.execute(&format!("DROP {kind} IF EXISTS {}", quoted(&name)))?;
    }
    for (table, column, _) in session.sequence_defaults(&relations)? {
        session.execute(&format!(
            "ALTER TABLE {} ALTER {} DROP DEFAULT",
            quoted(&table),
            quoted(&column)
        ))?;
    }
    Ok(())
}

/// Puts the programs of a sealed database into force. After a kill, some may be in force already.
pub fn open(session: &mut Session, cx: &Context) -> Result<()> {
    let relations = session.relations().map_err(sql_error)?;
    if relations.is_sealed {
        let programs = Programs::read(session, &relations, cx)?;
        drop_all(session).map_err(sql_error)?;
        programs.install(session).map_err(sql_error)?;
        cx.step("programs made");
    }
    session
        .execute(&format!(
            "DROP TABLE IF EXISTS {PROGRAMS_TABLE}, {PROGRAMS_TABLE}_new"
        ))
        .map_err(sql_error)
}
