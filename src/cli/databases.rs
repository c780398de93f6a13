//! `db`.

use bytesize::ByteSize;
use comfy_table::Cell;

use super::args::DbCommand;
use super::list::short_age;
use super::{App, Exit};
use crate::sys::process::Process;
use crate::{DataChange, DatabaseList, Databases};

impl App {
    pub(super) fn db(&self, command: &DbCommand) -> Exit {
        let (DbCommand::List(worktree)
        | DbCommand::Reset(worktree)
        | DbCommand::Snapshot { worktree, .. }
        | DbCommand::Rollback { worktree, .. }
        | DbCommand::Delete { worktree, .. }
        | DbCommand::Shell { worktree, .. }) = command;
        let name = worktree.name.as_deref();
        let engine = self.engine_for(name)?;
        let databases = engine.databases(name)?;
        match command {
            DbCommand::List(_) => self.list_databases(&databases.list()),
            DbCommand::Snapshot { label, .. } => {
                let change = databases.snapshot(label.as_deref())?;
                let back = rollback_command(&change, change.label.as_deref());
                self.ui.done(
                    &change,
                    format!("Saved {}. `{back}` goes back to this.", subject(&change)),
                )
            }
            DbCommand::Rollback { label, .. } => {
                let change = databases.roll_back(label.as_deref())?;
                let label = change.label.as_deref().unwrap_or_default();
                self.replaced(
                    &change,
                    format!(
                        "Rolled {} back to the snapshot {label:?}.",
                        subject(&change)
                    ),
                )
            }
            DbCommand::Reset(_) => {
                let change = databases.reset()?;
                self.replaced(&change, format!("Reset {}.", subject(&change)))
            }
            DbCommand::Delete { label, .. } => {
                let change = databases.delete(label)?;
                self.ui.done(
                    &change,
                    format!("Deleted the snapshot {label:?} of `{}`.", change.name),
                )
            }
            DbCommand::Shell { resource, args, .. } => {
                self.open_database(&databases, resource.as_deref(), args)
            }
        }
    }

    fn replaced(&self, change: &DataChange, mut news: String) -> Exit {
        if change.undo.is_some() {
            news += &format!(
                " `{}` undoes that.",
                rollback_command(change, change.undo.as_deref())
            );
        }
        self.ui.done(change, news)
    }

    fn list_databases(&self, list: &DatabaseList) -> Exit {
        let size = |bytes: Option<u64>| {
            Cell::new(bytes.map_or("?".into(), |bytes| ByteSize(bytes).to_string()))
        };
        let mut rows = Vec::new();
        for database in &list.databases {
            let address = Cell::new(database.address.as_deref().unwrap_or_default());
            rows.push(vec![
                Cell::new(&database.resource),
                Cell::new("(current)"),
                size(database.bytes),
                address,
            ]);
            for snapshot in database.snapshots.iter().rev() {
                let age = Cell::new(format!("{} ago", short_age(snapshot.taken_at)));
                rows.push(vec![
                    Cell::new(""),
                    Cell::new(&snapshot.label),
                    size(snapshot.bytes),
                    age,
                ]);
            }
        }
        if rows.is_empty() {
            return self
                .ui
                .done(list, format!("`{}` has no database.", list.name));
        }
        self.ui.result(list, || {
            self.ui
                .table(&["RESOURCE", "SNAPSHOT", "SIZE", "WHERE OR WHEN"], rows)
        })
    }

    fn open_database(
        &self,
        databases: &Databases,
        resource: Option<&str>,
        args: &[String],
    ) -> Exit {
        let shell = databases.shell(resource)?;
        if self.ui.json {
            return self.ui.result(&shell, || "");
        }
        let client = Process::new(&shell.program, self.cx.cwd(), &self.cx)?;
        let error = client
            .envs(&shell.env)
            .args(&shell.args)
            .args(args)
            .replace_this_process();
        self.not_started(&error)
    }
}

/// As in ``db and redis of `fix` ``.
fn subject(change: &DataChange) -> String {
    format!("{} of `{}`", change.resources.join(" and "), change.name)
}

fn rollback_command(change: &DataChange, label: Option<&str>) -> String {
    shell_words::join([
        "ramet",
        "db",
        "rollback",
        &change.name,
        "--to",
        label.unwrap_or_default(),
    ])
}
