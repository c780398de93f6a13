//! `doctor`: what is wrong with the set-up, and how much disk ramet takes.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lifecycle::Problem;
use crate::settings::Settings;
use crate::sys::fs;
use crate::{Engine, Error, ListRequest, Result, populate};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub project: PathBuf,
    pub provider: Option<String>,
    pub settings_files: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    pub worktree_bytes: u64,
    pub trash_bytes: u64,
    pub spare_bytes: u64,
    pub spares: usize,
    /// Of the databases of removed worktrees.
    pub kept_data_bytes: u64,
    pub spare_data_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub problem: String,
    pub hint: String,
    pub fixed: bool,
}

/// Looks at the settings, the programs and every worktree. With `fix`, mends what can be mended without any risk.
pub fn diagnose(engine: &Engine, fix: bool) -> Result<Diagnosis> {
    let mut diagnosis = Diagnosis {
        project: engine.project().root.clone(),
        ..Diagnosis::default()
    };
    if let Some(problem) = engine.repairs().moved_project()? {
        diagnosis.treat(engine, problem, fix);
    }
    // Until a moved project is mended, all its records would seem lost.
    if diagnosis.is_healthy() {
        for problem in engine.repairs().lost_records()? {
            diagnosis.treat(engine, problem, fix);
        }
    }
    if let Some(settings) = diagnosis.check(engine.settings()) {
        diagnosis.check_settings(engine, settings);
    }
    for problem in engine.repairs().record_problems()? {
        diagnosis.treat(engine, problem, fix);
    }
    for problem in engine.repairs().leftover_problems()? {
        diagnosis.treat(engine, problem, fix);
    }
    diagnosis.measure_disk(engine)?;
    Ok(diagnosis)
}

impl Diagnosis {
    pub fn is_healthy(&self) -> bool {
        self.findings.iter().all(|finding| finding.fixed)
    }

    fn check_settings(&mut self, engine: &Engine, settings: &Settings) {
        let root = &engine.project().root;
        let cx = engine.context();
        self.settings_files = settings.files();
        self.check(engine.approvals().settings());
        self.check(engine.check_resources());
        self.check(populate::Includes::load(root, &settings.worktree, cx));

        if let Some(provider) = self.check(engine.provider(None)) {
            self.provider = Some(provider.name().into());
            if let Some(requirements) = provider.capabilities().requirements {
                self.check(requirements.check(root, cx));
            }
        }
        for error in engine.repository().missing_programs() {
            self.report(error);
        }
        let sources = engine.sources(&settings.env);
        for resource in settings.resources.values() {
            // An unknown type has been reported above.
            if let Ok(kind) = engine.resource_types().get(&resource.kind) {
                let checked = kind.check(resource, &sources, cx);
                self.check(checked.and_then(|()| kind.diagnose(resource, &sources, cx)));
            }
        }
    }

    fn measure_disk(&mut self, engine: &Engine) -> Result<()> {
        let worktrees = engine
            .list(&ListRequest {
                quick: true,
                all: false,
            })?
            .worktrees;
        self.worktree_bytes = worktrees
            .iter()
            .map(|worktree| fs::disk_use(&worktree.path))
            .sum();
        self.trash_bytes = engine.trash().disk_use()?;
        self.kept_data_bytes = engine.kept_data_bytes()?;
        self.spare_data_bytes = engine.spare_data_bytes().unwrap_or_default();
        let spares = engine.spare_dirs();
        self.spares = spares.len();
        self.spare_bytes = spares.iter().map(|dir| fs::disk_use(dir)).sum();
        Ok(())
    }

    fn treat(&mut self, engine: &Engine, problem: Problem, fix: bool) {
        let (problem, mend) = match problem {
            Problem::Lasting(error) => return self.report(error),
            Problem::Mendable { description, mend } => (description, mend),
        };
        let mut finding = Finding {
            problem,
            hint: String::new(),
            fixed: false,
        };
        if !fix {
            finding.hint = "Run `ramet doctor --fix`.".into();
        } else if let Err(error) = engine.repairs().mend(mend) {
            finding.hint = format!("It could not be mended: {error}");
        } else {
            finding.fixed = true;
        }
        self.findings.push(finding);
    }

    /// Reports an error as a finding, or returns the value.
    fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    fn report(&mut self, error: Error) {
        self.findings.push(Finding {
            problem: error.message,
            hint: error.hint,
            fixed: false,
        });
    }
}
