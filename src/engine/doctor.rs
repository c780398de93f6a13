//! `doctor`: what is wrong with the set-up, and mending what can be mended without any risk.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::audit::Depth;
use super::show::state_of;
use crate::error::err;
use crate::fs::{self, Lock};
use crate::git::{Git, Layout};
use crate::model::State;
use crate::populate::Includes;
use crate::store::{self, Journal, Record, Store};
use crate::{Code, Error, Result, process, provider};

const OLDEST_GIT: [u32; 2] = [2, 39];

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
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub problem: String,
    pub hint: String,
    pub fixed: bool,
}

impl Diagnosis {
    pub fn is_healthy(&self) -> bool {
        self.findings.iter().all(|finding| finding.fixed)
    }

    fn report<T>(&mut self, result: Result<T>) -> Option<T> {
        result
            .map_err(|Error { message, hint, .. }| {
                self.findings.push(Finding {
                    problem: message,
                    hint,
                    fixed: false,
                })
            })
            .ok()
    }

    /// Something that `--fix` mends.
    fn fixable(&mut self, problem: String, fix: bool, mend: impl FnOnce() -> Result<()>) {
        let (fixed, hint) = match fix.then(mend) {
            None => (false, "Run `ramet doctor --fix`.".into()),
            Some(Ok(())) => (true, String::new()),
            Some(Err(error)) => (false, format!("It could not be mended: {error}")),
        };
        self.findings.push(Finding {
            problem,
            hint,
            fixed,
        });
    }
}

impl Engine {
    pub fn doctor(&self, fix: bool) -> Result<Diagnosis> {
        let mut diagnosis = Diagnosis {
            project: self.project.root.clone(),
            ..Diagnosis::default()
        };
        if let Some(old) = self.former_root()? {
            diagnosis.fixable(
                format!("the project has moved here from {}", old.display()),
                fix,
                || self.move_records_from(&old),
            );
        }
        if let Some(settings) = diagnosis.report(self.settings()) {
            diagnosis.settings_files = settings.files();
            diagnosis.report(self.approved_settings());
            diagnosis.report(self.check_resource_types());
            diagnosis.report(Includes::load(
                &self.project.root,
                &settings.worktree,
                &self.cx,
            ));
            diagnosis.provider = diagnosis
                .report(self.choose_provider(None))
                .map(|provider| provider.name().into());
            self.check_programs(&mut diagnosis);
        }
        self.check_records(fix, &mut diagnosis)?;
        for orphan in self.store.orphans().all()?.0 {
            let name = orphan.record.checkout.name;
            diagnosis.report::<()>(Err(err!(
                ResourceFailed,
                "resources of the removed `{name}` are not released yet"
            )
            .hint("Run `ramet gc`.")));
        }

        diagnosis.worktree_bytes = self
            .records()
            .iter()
            .map(|record| fs::disk_use(&record.checkout.path))
            .sum();
        let trash_use = |entry| {
            self.with_saved(entry, |provider, saved| {
                Ok(provider.rescue().disk_use(saved, &self.cx))
            })
            .unwrap_or_default()
        };
        diagnosis.trash_bytes = self.trashed()?.iter().map(trash_use).sum();
        let spares = self.spare_dirs();
        (diagnosis.spares, diagnosis.spare_bytes) = (
            spares.len(),
            spares.iter().map(|dir| fs::disk_use(dir)).sum(),
        );
        Ok(diagnosis)
    }

    fn check_programs(&self, diagnosis: &mut Diagnosis) {
        let (root, cx) = (&self.project.root, &self.cx);
        let find = |program: &str| process::find(program.as_ref(), root, cx);
        match diagnosis.provider.clone().as_deref() {
            Some("git") => {
                diagnosis.report(self.check_git());
            }
            Some(program @ ("jj" | "hg" | "svn" | "fossil")) => {
                drop(diagnosis.report(find(program)))
            }
            _ => {}
        }
        let attributes = crate::text::read_user_file(&root.join(".gitattributes"))
            .ok()
            .flatten()
            .unwrap_or_default();
        for (filter, program) in [("filter=lfs", "git-lfs"), ("filter=git-crypt", "git-crypt")] {
            attributes
                .contains(filter)
                .then(|| diagnosis.report(find(program)));
        }
        let env = self
            .settings()
            .map(|settings| settings.env.clone())
            .unwrap_or_default();
        let sources = self.sources(&env);
        for resource in self
            .settings()
            .iter()
            .flat_map(|settings| settings.resources.values())
        {
            diagnosis.report(
                self.resource_type(&resource.kind)
                    .map_or(Ok(()), |kind| kind.check(resource, &sources, cx)),
            );
            if resource.kind == "postgres" {
                diagnosis.report(
                    find("pg_dump").map_err(|error| {
                        error.during("a database that is in use cannot be copied")
                    }),
                );
            }
        }
    }

    fn check_git(&self) -> Result<()> {
        let git = Git::new(&self.project.root, &self.cx);
        let version = git.run(&["version"])?;
        let numbers: Vec<u32> = version
            .split([' ', '.'])
            .filter_map(|part| part.parse().ok())
            .take(2)
            .collect();
        if numbers[..] < OLDEST_GIT[..] {
            return Err(err!(MissingProgram, "{version} is older than 2.39").hint("Upgrade git."));
        }
        git.run(&["rev-parse", "--git-dir"]).map(drop)
    }

    fn check_records(&self, fix: bool, diagnosis: &mut Diagnosis) -> Result<()> {
        let table = self.store.worktrees();
        for key in table.keys()? {
            match table.get(&key) {
                Err(error) if error.code == Code::DamagedRecord => {
                    diagnosis.fixable(error.message, fix, || self.set_aside(&key))
                }
                Err(error) => {
                    diagnosis.report::<()>(Err(error));
                }
                Ok(record) => record
                    .into_iter()
                    .for_each(|record| self.check_worktree(&record, fix, diagnosis)),
            }
        }
        for error in self
            .store
            .trash()
            .all()?
            .1
            .into_iter()
            .chain(self.store.orphans().all()?.1)
        {
            diagnosis.report::<()>(Err(error.hint(
                "Mend or delete that file. What it describes is never deleted meanwhile.",
            )));
        }
        Ok(())
    }

    fn check_worktree(&self, record: &Record, fix: bool, diagnosis: &mut Diagnosis) {
        let name = &record.checkout.name;
        match state_of(record) {
            State::Creating | State::Removing
                if Lock::is_held(&self.store.worktree_lock_file(name)) => {}
            state @ (State::Creating | State::Removing) => diagnosis.fixable(
                format!("`{name}` was interrupted while {state}"),
                fix,
                || {
                    let (lock, record) = self.lock_existing(name.as_str())?;
                    if record.state == state {
                        self.recover(lock, record).map(drop)
                    } else {
                        Ok(())
                    }
                },
            ),
            State::Missing => match provider::git::moved_to(&record.checkout, &self.cx) {
                Some(path) => diagnosis.fixable(
                    format!("`{name}` was moved to {}", path.display()),
                    fix,
                    || {
                        let (lock, record) = self.lock_existing(name.as_str())?;
                        Journal::new(&self.store, lock, record)
                            .update(&self.cx, |record| record.checkout.path = path)
                    },
                ),
                None => {
                    let hint = format!(
                        "`ramet new {name}` makes it again, and `ramet gc` releases its resources."
                    );
                    diagnosis.report::<()>(Err(err!(
                        NotReady,
                        "the directory of `{name}` is gone"
                    )
                    .hint(hint)));
                }
            },
            State::Failed | State::Left => {
                diagnosis.report::<()>(Err(super::show::not_ready(record)));
            }
            State::Ready => {
                diagnosis.report(
                    self.provider_of(record)
                        .and_then(|provider| provider.verify(&record.checkout, &self.cx)),
                );
                let audit = diagnosis.report(self.audit_of(record, Depth::Everything));
                for leak in audit.into_iter().flat_map(|audit| audit.findings) {
                    diagnosis.findings.push(Finding {
                        problem: format!("in `{name}`, {leak}"),
                        hint: leak.fix,
                        fixed: false,
                    });
                }
                // Nothing need listen on a port.
                for lease in record.resources.iter().filter(|lease| {
                    lease.settings.kind != "port" && self.is_alive(record, lease) == Some(false)
                }) {
                    let hint = format!("Start its server, or run `ramet setup {name}`.");
                    diagnosis.report::<()>(Err(err!(
                        ResourceFailed,
                        "the resource `{}` of `{name}` is down",
                        lease.name
                    )
                    .hint(hint)));
                }
            }
        }
    }

    /// The file is kept, since it may name a database. A git worktree gets a new record.
    fn set_aside(&self, key: &str) -> Result<()> {
        let file = self.store.worktrees().file(key);
        let kept = file.with_extension(format!("damaged-{}", crate::text::random_hex(2)));
        fs::rename(&file, &kept)?;
        self.cx.warn(format!(
            "the damaged record is now {}; any resources that it names must be released by hand",
            kept.display()
        ));
        let git_dirs = Layout::at(&self.project.root)
            .map(|layout| layout.linked_git_dirs())
            .transpose()?
            .unwrap_or_default();
        let name = key.replace('+', "/");
        // A registration is named after its worktree, with a random ending.
        let is_its_registration = |git_dir: &&PathBuf| {
            let id = git_dir.file_name().unwrap_or_default().to_string_lossy();
            id.rsplit_once('-').is_some_and(|(slug, _)| {
                slug.replace('+', "-")
                    .eq_ignore_ascii_case(&key.replace('+', "-"))
            })
        };
        let is_unrecorded = |path: &PathBuf| {
            path.is_dir() && !matches!(store::record_at(self.store.state(), path), Ok(Some(_)))
        };
        let own = git_dirs
            .iter()
            .filter(is_its_registration)
            .filter_map(|git_dir| Layout::registered_path(git_dir))
            .find(is_unrecorded);
        own.filter(|_| {
            self.settings()
                .is_ok_and(|settings| settings.provider_hooks.create.is_empty())
        })
        .map_or(Ok(()), |path| {
            // The key has lost the name's letter case, which the folder still shows.
            let has_slash = name.contains('/');
            self.adopt(&path, has_slash.then_some(&*name)).map(drop)
        })
    }

    /// The root that this project had, if its records are still filed under that.
    fn former_root(&self) -> Result<Option<PathBuf>> {
        let (identity, layout) = (
            fs::identity(&self.project.anchor),
            Layout::at(&self.project.root),
        );
        let registered_here = |root: &Path| {
            let records = Store::open(self.store.state(), root)
                .worktrees()
                .all()
                .unwrap_or_default()
                .0;
            let mut ids = records.into_iter().filter_map(|record| {
                record
                    .checkout
                    .registration
                    .filter(|name| *name == record.checkout.id)
            });
            layout.as_ref().is_some_and(|layout| {
                ids.any(|id| layout.common.join("worktrees").join(id).is_dir())
            })
        };
        // A project whose old root still exists was copied, and the worktrees are the original's.
        let gone = Store::projects(self.store.state())?
            .into_iter()
            .filter(|old| !old.root.exists());
        Ok(gone
            .into_iter()
            .find(|old| old.identity == identity || registered_here(&old.root))
            .map(|old| old.root))
    }

    /// Approvals do not come along: they were given to a place.
    fn move_records_from(&self, old_root: &Path) -> Result<()> {
        let (old, root) = (
            Store::open(self.store.state(), old_root),
            &self.project.root,
        );
        let moved = |mut record: Record| {
            record.checkout.project.clone_from(root);
            record.checkout.path =
                moved_along(&record.checkout.path, old_root, &self.project.anchor);
            record
        };
        self.store.register(&self.cx)?;
        for record in old.worktrees().all()?.0 {
            let (name, record_here) = (record.checkout.name.clone(), moved(record.clone()));
            let (lock, None) = self.lock(&name)? else {
                return Err(err!(
                    PathInUse,
                    "the name `{name}` is taken here; remove that worktree first"
                ));
            };
            if fs::exists(&record_here.checkout.path) {
                self.provider_of(&record_here)?
                    .relocate(&record_here.checkout, &self.cx)?;
                self.repoint_links(&record_here, old_root)?;
            }
            Journal::new(&self.store, lock, record_here).update(&self.cx, |_| {})?;
            Journal::new(&old, old.lock_worktree(&name, &self.cx)?, record).delete()?;
        }
        for mut entry in old.trash().all()?.0 {
            entry.record = moved(entry.record);
            self.store.trash().put(&entry.id, &entry)?;
            old.trash().delete(&entry.id)?;
        }
        for key in old.orphans().keys()? {
            old.orphans().get(&key)?.map_or(Ok(()), |orphan| {
                self.store.orphans().put(
                    &key,
                    &crate::store::Orphan {
                        record: moved(orphan.record),
                    },
                )
            })?;
            old.orphans().delete(&key)?;
        }
        // The templates name databases that only these files know of.
        let _ = std::fs::rename(
            old.dir().join("templates"),
            self.store.dir().join("templates"),
        );
        fs::remove(&old.dir().join("project.json"))
    }

    fn repoint_links(&self, record: &Record, old_root: &Path) -> Result<()> {
        for placed in &record.placed {
            let link = record.checkout.path.join(placed);
            if link
                .read_link()
                .is_ok_and(|target| target == old_root.join(placed))
            {
                fs::remove(&link)?;
                fs::symlink(&self.project.root.join(placed), &link)?;
            }
        }
        Ok(())
    }
}

/// Where a worktree is now that its project has moved. It has come along if it lay inside the project,
/// or if the folder around both was moved, or its root was renamed to match the project.
fn moved_along(worktree: &Path, old_project: &Path, project: &Path) -> PathBuf {
    if let Ok(inside) = worktree.strip_prefix(old_project) {
        return project.join(inside);
    }
    if worktree.parent().is_some_and(Path::is_dir) {
        return worktree.into();
    }
    let in_renamed_root = worktree
        .strip_prefix(old_project.with_added_extension("worktrees"))
        .map(|inside| project.with_added_extension("worktrees").join(inside));
    let in_moved_parent = worktree
        .strip_prefix(old_project.with_file_name(""))
        .map(|inside| project.with_file_name(inside));
    [in_renamed_root, in_moved_parent]
        .into_iter()
        .flatten()
        .find(|path| path.parent().is_some_and(Path::is_dir))
        .unwrap_or_else(|| worktree.into())
}
