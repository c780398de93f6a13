//! `logs`.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use serde_json::json;

use super::args::Here;
use super::{App, DONE, Exit};
use crate::{Code, Engine, LogFile, Result, err};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// `--json` has this many bytes of the end of each log.
const JSON_LIMIT: u64 = 1 << 20;

/// Which logs are wanted.
struct Wanted<'a> {
    engine: Engine,
    worktree: String,
    source: Option<&'a str>,
}

impl Wanted<'_> {
    fn logs(&self) -> Result<Vec<LogFile>> {
        let mut logs = self.engine.logs(&self.worktree)?;
        logs.retain(|log| self.source.is_none_or(|source| source == log.name));
        Ok(logs)
    }

    /// A service that has never been started has no log yet, but may get one.
    fn check_source(&self) -> Result<()> {
        let Some(source) = self.source else {
            return Ok(());
        };
        let name = &self.worktree;
        let known: Vec<String> = self
            .engine
            .logs(name)?
            .into_iter()
            .map(|log| log.name)
            .collect();
        let resources = self.engine.worktree(name)?.resources;
        let is_a_service = resources
            .iter()
            .any(|resource| resource.name == source && resource.kind == "service");
        if is_a_service || known.iter().any(|log| log == source) {
            return Ok(());
        }
        let hint = match known.as_slice() {
            [] => "It has none yet.".into(),
            known => format!("It has these: {}.", known.join(", ")),
        };
        Err(err!(NotFound, "`{name}` has no log `{source}`").hint(hint))
    }
}

impl App {
    pub(super) fn logs(&self, target: &Here, source: Option<&str>, follow: bool) -> Exit {
        let wanted = self.wanted_logs(target, source)?;
        wanted.check_source()?;
        if follow {
            return self.follow(&wanted);
        }
        let logs = wanted.logs()?;
        if self.ui.json {
            let texts = logs
                .iter()
                .map(|log| Ok(json!({"name": log.name, "text": log.tail(JSON_LIMIT)?})));
            let texts: Vec<_> = texts.collect::<Result<_>>()?;
            return self.ui.result(&json!({"logs": texts}), || "");
        }
        let mut out = std::io::BufWriter::new(self.ui.out());
        for log in &logs {
            if logs.len() > 1 {
                writeln!(out, "==> {} <==", log.name)?;
            }
            log.write_to(&mut out, None)?;
        }
        out.flush()?;
        DONE
    }

    /// Inside a worktree, a single word that names no worktree names one of its logs.
    fn wanted_logs<'a>(&self, target: &'a Here, mut source: Option<&'a str>) -> Result<Wanted<'a>> {
        let mut worktree = self.name_of(target)?;
        let engine = self.engine_of(&worktree)?;
        if source.is_none()
            && engine
                .worktree(&worktree)
                .is_err_and(|error| error.code == Code::NotFound)
            && let Ok(current) = engine.current_name()
        {
            worktree = current;
            source = target.name.as_deref();
        }
        Ok(Wanted {
            engine,
            worktree,
            source,
        })
    }

    /// Ends when the worktree is removed.
    fn follow(&self, wanted: &Wanted) -> Exit {
        let mut positions: BTreeMap<String, u64> = BTreeMap::new();
        let mut last_printed = String::new();
        loop {
            let logs = match wanted.logs() {
                Err(error) if error.code == Code::NotFound && !positions.is_empty() => return DONE,
                logs => logs?,
            };
            let mut out = std::io::BufWriter::new(self.ui.out());
            for log in logs {
                let position = positions.entry(log.name.clone()).or_default();
                if !log.has_grown_past(*position) {
                    continue;
                }
                if wanted.source.is_none() && last_printed != log.name {
                    writeln!(out, "==> {} <==", log.name)?;
                    last_printed.clone_from(&log.name);
                }
                *position = log.write_from(*position, &mut out)?;
            }
            out.flush()?;
            std::thread::sleep(LOOK_EVERY);
        }
    }
}
