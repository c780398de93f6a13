//! The operations that only look.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::audit::Depth;
use crate::error::err;
use crate::fs::{self, Lock};
use crate::git::{Git, Layout, Refs};
use crate::model::{ResourceStatus, State, Unsaved, Vars, Work, Worktree};
use crate::provider::Provider;
use crate::resource::Category;
use crate::settings::Setting;
use crate::store::{self, Record};
use crate::text::{Secrets, mask_passwords, mask_variable};
use crate::{Error, Result, hook, sync};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListRequest {
    /// Skip the look at each tree.
    pub quick: bool,
    /// Cover every project.
    pub all: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub worktrees: Vec<Worktree>,
    /// Git worktrees that ramet did not make. Quick listings leave them out.
    pub foreign: Vec<Foreign>,
    /// Records that cannot be read.
    pub damaged: Vec<Error>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Foreign {
    pub path: PathBuf,
    pub branch: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Branches {
    pub branches: Vec<String>,
    pub current: Option<String>,
}

#[derive(Clone, Debug)]
pub struct LogFile {
    /// `hooks`, or a service's name.
    pub name: String,
    path: PathBuf,
    secrets: Secrets,
}

impl Listed {
    pub(crate) fn append(&mut self, other: Self) {
        self.worktrees.extend(other.worktrees);
        self.foreign.extend(other.foreign);
        self.damaged.extend(other.damaged);
    }
}

impl LogFile {
    pub(crate) fn at(path: PathBuf, secrets: Secrets) -> Self {
        Self {
            name: path
                .file_prefix()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            path,
            secrets,
        }
    }

    /// About the last `limit` bytes, as plain text.
    pub fn tail(&self, limit: u64) -> Result<String> {
        let mut text = Vec::new();
        self.write_to(&mut text, Some(limit))?;
        Ok(crate::text::strip_colour(&String::from_utf8_lossy(&text)))
    }

    /// Writes the log with passwords masked, or only about its last `limit` bytes.
    pub fn write_to(&self, out: &mut dyn Write, limit: Option<u64>) -> Result<()> {
        use std::io::{BufRead, Read, Seek};
        let mut file = fs_err::File::open(&self.path)?;
        let start = limit.map_or(Ok(0), |limit| {
            file.metadata().map(|file| file.len().saturating_sub(limit))
        })?;
        file.seek(std::io::SeekFrom::Start(start))?;
        let (mut reader, mut line) = (std::io::BufReader::new(file), Vec::new());
        if start > 0 {
            // A line that is cut may be cut inside a password.
            reader.skip_until(b'\n')?;
        }
        while (&mut reader).take(1 << 20).read_until(b'\n', &mut line)? > 0 {
            out.write_all(
                self.secrets
                    .mask(&String::from_utf8_lossy(&std::mem::take(&mut line)))
                    .as_bytes(),
            )?;
        }
        Ok(())
    }
}

pub(super) fn state_of(record: &Record) -> State {
    match record.state {
        State::Ready | State::Failed | State::Left if !fs::exists(&record.checkout.path) => {
            State::Missing
        }
        state => state,
    }
}

pub(super) fn not_ready(record: &Record) -> Error {
    let (name, state) = (&record.checkout.name, state_of(record));
    err!(NotReady, "the worktree `{name}` is not ready: its state is `{state}`").hint(match state {
        State::Failed => format!("`ramet logs {name}` shows why, and `ramet setup {name}` continues."),
        State::Left => {
            format!("Its remove hook left it. Run `ramet remove {name}` again, or `ramet forget {name}`.")
        }
        _ => format!("`ramet new {name}` waits for it, or repairs it."),
    })
}

impl Engine {
    pub fn list(&self, request: &ListRequest) -> Result<Listed> {
        let mut listed = Listed::default();
        let others = if request.all {
            Self::all(&self.cx)?
        } else {
            Vec::new()
        };
        for engine in others
            .iter()
            .filter(|other| other.project.root != self.project.root)
            .chain([self])
        {
            let (mut records, damaged) = engine.store.worktrees().all()?;
            records.sort_by(|a, b| a.checkout.name.cmp(&b.checkout.name));
            if request.quick {
                listed
                    .worktrees
                    .extend(records.iter().map(|record| engine.describe(record)));
            } else {
                let width = std::thread::available_parallelism().map_or(2, |cores| 2 * cores.get());
                listed
                    .worktrees
                    .extend(sync::each(&records, width, |record| engine.examine(record)));
                listed.foreign.extend(engine.foreign(&records)?);
            }
            listed.damaged.extend(damaged);
        }
        Ok(listed)
    }

    /// One worktree in full, with whether each resource is alive. Default: the one that the call comes from.
    pub fn status(&self, target: Option<&str>) -> Result<Worktree> {
        let record =
            match target {
                Some(target) => self.get(target)?,
                None => store::record_at(self.store.state(), &self.project.current)?.ok_or_else(
                    || err!(Usage, "this is not a worktree").hint("Name one, or run `ramet list`."),
                )?,
            };
        let mut worktree = self.examine(&record);
        for (status, lease) in worktree.resources.iter_mut().zip(&record.resources) {
            status.alive = self.is_alive(&record, lease);
        }
        if worktree.state == State::Ready {
            worktree.audit = self.audit_of(&record, Depth::Everything).ok();
        }
        Ok(worktree)
    }

    /// A worktree as `list --quick` shows it.
    pub fn worktree(&self, target: &str) -> Result<Worktree> {
        Ok(self.describe(&self.get(target)?))
    }

    /// The path of a worktree that is ready.
    pub fn path(&self, target: &str) -> Result<PathBuf> {
        Ok(self.ready(target)?.checkout.path)
    }

    /// The resources' variables, with their passwords.
    pub fn env(&self, target: &str) -> Result<Vars> {
        Ok(self.get(target)?.resource_env())
    }

    pub fn logs(&self, target: &str) -> Result<Vec<LogFile>> {
        let record = self.get(target)?;
        let (files, secrets) = (
            fs::children(&hook::log_dir(&record.checkout, &self.cx)?)?,
            Secrets::among(&record.all_env()),
        );
        Ok(files
            .into_iter()
            .map(|file| LogFile::at(file, secrets.clone()))
            .collect())
    }

    /// The settings in force, with their origins.
    pub fn config(&self) -> Result<Vec<Setting>> {
        let mut shown = self.settings()?.show();
        let root = self.worktree_root().ok();
        shown
            .iter_mut()
            .filter(|setting| setting.key == "worktree.root" && setting.value.is_null())
            .for_each(|setting| setting.value = serde_json::json!(root));
        Ok(shown)
    }

    /// The local git branches, and the one that the calling checkout is on.
    pub fn branches(&self) -> Result<Branches> {
        if Layout::at(&self.project.current).is_none() {
            return Err(err!(
                WorktreeNotGitRepo,
                "{} is not a git repository",
                self.project.current.display()
            )
            .hint("Choose a git checkout."));
        }
        let git = Git::new(&self.project.current, &self.cx);
        let branches = git
            .run(&[
                "for-each-ref",
                "--format=%(refname:lstrip=2)",
                "refs/heads/",
            ])?
            .lines()
            .map(Into::into)
            .collect();
        Ok(Branches {
            branches,
            current: Refs::open(&git).current_branch()?,
        })
    }

    /// The name of origin's default branch or of the current one, if that is at this commit.
    pub(crate) fn name_of_base(&self, commit: &str) -> Option<String> {
        let refs = Layout::at(&self.project.current)
            .map(|_| Refs::open(&Git::new(&self.project.current, &self.cx)))?;
        let default = refs
            .default_branch()
            .ok()?
            .filter(|(_, tip)| tip == commit)
            .map(|(name, _)| format!("origin/{name}"));
        default.or_else(|| {
            refs.current_branch().ok()?.filter(|_| {
                refs.commit("HEAD")
                    .is_ok_and(|head| head.as_deref() == Some(commit))
            })
        })
    }

    pub(super) fn ready(&self, target: &str) -> Result<Record> {
        let record = self.get(target)?;
        if state_of(&record) != State::Ready {
            return Err(not_ready(&record));
        }
        // Its provider may be a library's, which this program does not have.
        self.provider_of(&record).map_or(Ok(()), |provider| {
            provider.verify(&record.checkout, &self.cx)
        })?;
        Ok(record)
    }

    pub(super) fn describe(&self, record: &Record) -> Worktree {
        let checkout = record.checkout.clone();
        let status = |lease: &store::Lease| ResourceStatus {
            name: lease.name.clone(),
            kind: lease.settings.kind.clone(),
            port: lease.port,
            address: self.shown_address(lease),
            alive: None,
        };
        Worktree {
            in_use: Lock::is_held(&self.store.hold_file(&checkout.name)),
            name: checkout.name.into(),
            path: checkout.path,
            branch: checkout.branch,
            provider: record.provider.clone(),
            hook_based: checkout.hook_based,
            base: checkout.base,
            state: state_of(record),
            env: record
                .resource_env()
                .into_iter()
                .map(|(name, value)| (name.clone(), mask_variable(&name, &value)))
                .collect(),
            project: checkout.project,
            created_at: record.created_at,
            expires_at: record.expires_at,
            ephemeral: record.ephemeral,
            quarantined: checkout.quarantined,
            resources: record.resources.iter().map(status).collect(),
            work: None,
            audit: None,
        }
    }

    /// A URL for a port, and nothing for what a command has made, which may be a secret of any shape.
    fn shown_address(&self, lease: &store::Lease) -> Option<String> {
        match self.category_of(&lease.settings) {
            Category::Anything => None,
            Category::Port => Some(format!("http://localhost:{}", lease.port?)),
            _ => lease.address().map(mask_passwords),
        }
    }

    fn examine(&self, record: &Record) -> Worktree {
        let is_settled = !matches!(record.state, State::Creating | State::Removing);
        Worktree {
            work: is_settled.then(|| self.work_of(record)),
            ..self.describe(record)
        }
    }

    /// A worktree's provider, once the hooks that would look at it are approved.
    pub(super) fn provider_to_look_at(&self, record: &Record) -> Result<Arc<dyn Provider>> {
        if record.hooks.create.is_empty() {
            return self.provider_of(record);
        }
        self.provider_of(
            &self.approve_undo(
                Record {
                    resources: Vec::new(),
                    ..record.clone()
                }
                .without_teardown(),
            )?,
        )
    }

    pub(super) fn work_of(&self, record: &Record) -> Work {
        match self.provider_to_look_at(record) {
            Ok(provider) => Self::work_in(&*provider, record, &self.cx),
            Err(error) => Work {
                unsaved: Unsaved::unverifiable(
                    error
                        .message
                        .lines()
                        .next()
                        .unwrap_or_default()
                        .trim_end_matches(':'),
                ),
                ..Work::default()
            },
        }
    }

    fn foreign(&self, records: &[Record]) -> Result<Vec<Foreign>> {
        let git_dirs = Layout::at(&self.project.root)
            .map(|layout| layout.linked_git_dirs())
            .transpose()?
            .unwrap_or_default();
        let known: std::collections::BTreeSet<_> =
            records.iter().map(|record| &record.checkout.path).collect();
        let paths = git_dirs
            .iter()
            .filter_map(|git_dir| Layout::registered_path(git_dir))
            .filter(|path| !known.contains(path) && *path != self.project.root && path.is_dir());
        let foreign = paths.map(|path| {
            let branch = Refs::open(&Git::new(&path, &self.cx))
                .current_branch()
                .ok()
                .flatten();
            Foreign { path, branch }
        });
        Ok(foreign.collect())
    }

    /// Keeps an ephemeral worktree from counting as idle.
    pub(super) fn mark_used(&self, record: &Record) {
        if record.ephemeral {
            let _ = self.used_stamp(record).and_then(|stamp| fs::touch(&stamp));
        }
    }

    pub(super) fn used_stamp(&self, record: &Record) -> Result<PathBuf> {
        Ok(store::data_dir(&record.checkout.id, &self.cx)?.join("used"))
    }
}
