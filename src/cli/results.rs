//! `diff`, `apply` and `arena`.

use std::io::{BufRead, BufReader, Seek, Write};

use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{Cell, Color};
use serde_json::json;

use super::{App, DONE, Exit};
use crate::features::arena::{ArenaEntry, ArenaRequest};
use crate::text::count;
use crate::{DiffStat, Result, err};

impl App {
    pub(super) fn diff(&self, name: &str) -> Exit {
        let engine = self.engine_of(name)?;
        if self.ui.json {
            return self.ui.result(&engine.diff(name, usize::MAX)?, || "");
        }
        self.print_patch(|out| engine.write_diff(name, out))
    }

    /// Exactly as it is, unless stdout takes colour.
    pub(super) fn print_patch(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Exit {
        if anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never {
            write(&mut self.ui.out())?;
            return DONE;
        }
        let mut patch = tempfile::tempfile()?;
        let mut out = std::io::BufWriter::new(self.ui.out());
        write(&mut patch)?;
        patch.rewind()?;
        for line in BufReader::new(patch).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).replace('\x1b', "␛");
            let style = match line.as_bytes() {
                [b'd', b'i', b'f', b'f', ..]
                | [b'+', b'+', b'+', b' ', ..]
                | [b'-', b'-', b'-', b' ', ..] => Style::new().bold(),
                [b'+', ..] => AnsiColor::Green.on_default(),
                [b'-', ..] => AnsiColor::Red.on_default(),
                [b'@', ..] => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            writeln!(out, "{style}{line}{style:#}")?;
        }
        out.flush()?;
        DONE
    }

    pub(super) fn apply(&self, name: &str) -> Exit {
        let applied = self.engine_of(name)?.apply(name)?;
        match applied.stat.files {
            0 => self.ui.done(&applied, format!("`{name}` has no changes.")),
            _ => self.ui.done(
                &applied,
                format!(
                    "Applied {} to the main checkout. Nothing is staged or committed.",
                    size_of(applied.stat)
                ),
            ),
        }
    }

    pub(super) fn arena(&self, entries: &[String], check: Option<String>) -> Exit {
        let entries = entries.iter().map(|entry| match entry.split_once('=') {
            Some((name, command)) if !command.trim().is_empty() => Ok(ArenaEntry {
                name: name.into(),
                command: command.into(),
            }),
            _ => Err(err!(Usage, "{entry:?} is not NAME=CMD")
                .hint("For example: ramet arena a='make one' b='make other'")),
        });
        let results = crate::features::arena::run(
            &self.engine()?,
            &ArenaRequest {
                entries: entries.collect::<Result<_>>()?,
                check,
            },
        )?;
        let verdict = |code: i32, good: &str, bad: String| {
            if code == 0 {
                Cell::new(good).fg(Color::Green)
            } else {
                Cell::new(bad).fg(Color::Red)
            }
        };
        let rows = results.iter().map(|result| {
            vec![
                Cell::new(&result.name),
                verdict(result.exit_code, "0", result.exit_code.to_string()),
                Cell::new(format!("{:.1} s", result.seconds)),
                Cell::new(result.diff.map_or("?".into(), size_of)),
                result.check_exit_code.map_or(Cell::new("-"), |code| {
                    verdict(code, "passed", format!("failed ({code})"))
                }),
            ]
        });
        self.ui.result(&json!({"results": results}), || {
            self.ui
                .table(&["NAME", "EXIT", "TIME", "DIFF", "CHECK"], rows)
        })?;
        self.ui.note("Compare with `ramet diff NAME`, take one with `ramet apply NAME`, and clear up with `ramet remove --discard NAME...`.");
        DONE
    }
}

fn size_of(stat: DiffStat) -> String {
    format!(
        "{} +{} -{}",
        count(stat.files, "file"),
        stat.insertions,
        stat.deletions
    )
}
