//! `provider list`, `show` and `test`.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CreateRequest, Engine, RemoveRequest};
use crate::error::err;
use crate::git::{Git, Layout};
use crate::hook::scripts;
use crate::model::Worktree;
use crate::{Code, Result, fs, process, sync, text};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProviderInfo {
    pub name: String,
    /// Its program is installed, or its hooks are set.
    pub available: bool,
    /// `new` would use it here.
    pub selected: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContractCheck {
    pub check: String,
    /// What went wrong, and what to change.
    pub failure: Option<String>,
}

impl Engine {
    pub fn providers(&self) -> Result<Vec<ProviderInfo>> {
        let (has_hooks, selected) = (
            !self.settings()?.provider_hooks.create.is_empty(),
            self.choose_provider(None).ok(),
        );
        let built_in = ["git", "hook"]
            .into_iter()
            .chain(scripts::BUILT_IN.map(|(name, _)| name))
            .map(|name| match name {
                "hook" => (name, has_hooks),
                "copy" => (name, true),
                _ => (
                    name,
                    process::find(name.as_ref(), &self.project.root, &self.cx).is_ok(),
                ),
            });
        let all = built_in.chain(
            self.providers
                .iter()
                .map(|provider| (provider.name(), true)),
        );
        let is_selected = |name| {
            selected
                .as_ref()
                .is_some_and(|provider| provider.name() == name)
        };
        Ok(all
            .map(|(name, available)| ProviderInfo {
                name: name.into(),
                available,
                selected: is_selected(name),
            })
            .collect())
    }

    /// A built-in provider's script, as a start for one's own.
    pub fn provider_script(name: &str) -> Result<String> {
        scripts::source(name).ok_or_else(|| {
            err!(Usage, "there is no script for a provider `{name}`").hint(format!(
                "These have one: {}.",
                scripts::BUILT_IN.map(|(name, _)| name).join(", ")
            ))
        })
    }

    /// Puts a provider through the contract, on worktrees of its own that it removes again.
    pub fn test_provider(&self, provider: Option<&str>) -> Result<Vec<ContractCheck>> {
        self.approved_settings()?;
        let name = self.choose_provider(provider)?.name().to_owned();
        let trial = Trial {
            engine: self.with_context(&self.cx.silent()),
            provider: name,
            prefix: format!("contract-{}", text::random_hex(3)),
        };
        let checks: [(&str, Check); 7] = [
            (
                "creates a worktree, and prints its path after any other output",
                Trial::creates,
            ),
            ("a new worktree has no unsaved work", Trial::starts_clean),
            ("takes a name with a slash", Trial::takes_slashes),
            (
                "parallel creates get directories of their own",
                Trial::runs_in_parallel,
            ),
            (
                "a new file is unsaved work, and a discarded one can be restored",
                Trial::protects_work,
            ),
            (
                "removal works twice, and with the directory gone",
                Trial::removes_again,
            ),
            (
                "removal leaves nothing that blocks the name",
                Trial::leaves_nothing,
            ),
        ];
        let mut results = Vec::new();
        for (check, run) in checks {
            self.cx.check_cancelled()?;
            let failure = run(&trial)
                .err()
                .map(|error| format!("{}\n{}", error.message, error.hint));
            results.push(ContractCheck {
                check: check.into(),
                failure,
            });
            trial.clean_up(self)?;
        }
        Ok(results)
    }
}

type Check = fn(&Trial) -> Result<()>;

struct Trial {
    engine: Engine,
    provider: String,
    prefix: String,
}

fn expect(holds: bool, problem: &str, advice: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(err!(HookFailed, "{problem}").hint(advice))
    }
}

impl Trial {
    fn create(&self, suffix: &str) -> Result<Worktree> {
        let request = CreateRequest {
            provider: Some(self.provider.clone()),
            no_setup: true,
            ephemeral: true,
            prefer_head: true,
            ..CreateRequest::named(format!("{}-{suffix}", self.prefix))
        };
        Ok(self.engine.create(&request)?.worktree)
    }

    fn remove(&self, worktree: &Worktree) -> Result<()> {
        let removed = self.engine.remove(&RemoveRequest {
            discard: true,
            ..RemoveRequest::named(&worktree.name)
        })?;
        removed.error.map_or(Ok(()), Err)?;
        expect(
            removed.removed,
            "the directory is still there",
            "Set a WorktreeRemove hook that deletes $RAMET_PATH.",
        )
    }

    fn creates(&self) -> Result<()> {
        let worktree = self.create("new")?;
        let fresh = self.engine.get(&worktree.name)?.checkout.fresh;
        expect(
            fresh,
            "the directory existed before the call",
            "Make a new directory for each name, such as $RAMET_PATH.",
        )
    }

    fn starts_clean(&self) -> Result<()> {
        let unsaved = self
            .engine
            .work_of(&self.engine.get(&self.create("clean")?.name)?)
            .unsaved;
        let problem = format!("it has {} {}", unsaved.summary(), unsaved.files.join(" "));
        expect(
            unsaved.is_empty(),
            &problem,
            "Have version control ignore what the hook adds, or leave it out of the status hook's answer.",
        )
    }

    fn takes_slashes(&self) -> Result<()> {
        let advice =
            "Use $RAMET_PATH, or replace `/` in the name: `a/x` and `b/x` are different worktrees.";
        let made = ["a/x", "b/x"].map(|name| self.create(name).map_err(|error| error.hint(advice)));
        made.into_iter()
            .try_for_each(|worktree| self.remove(&worktree?))
    }

    fn runs_in_parallel(&self) -> Result<()> {
        let made = sync::each(&["p1", "p2", "p3", "p4"], 4, |name| self.create(name));
        let advice = "Derive every path and registration from the name, and take a lock around what must not run twice at once.";
        made.into_iter()
            .try_for_each(|worktree| worktree.map(drop).map_err(|error| error.hint(advice)))
    }

    fn protects_work(&self) -> Result<()> {
        let (worktree, file) = (self.create("work")?, Path::new("contract notes.txt"));
        fs_err::write(worktree.path.join(file), "unsaved")?;
        let refused = self
            .engine
            .remove(&RemoveRequest::named(&worktree.name))
            .is_err_and(|error| error.code == Code::UnsavedWork);
        expect(
            refused,
            "a worktree with a new file was not refused",
            "Make the WorktreeStatus hook list untracked files too.",
        )?;
        self.remove(&worktree)?;
        let restored = self.engine.restore(&super::RestoreRequest {
            name: worktree.name,
            new_name: None,
            no_setup: true,
        })?;
        let content = fs::read(&restored.worktree.path.join(file))?;
        expect(
            content.as_deref() == Some(b"unsaved"),
            "the file did not come back",
            "Make the create hook accept the revision in $RAMET_BASE.",
        )
    }

    fn removes_again(&self) -> Result<()> {
        let worktree = self.create("gone")?;
        let record = self.engine.get(&worktree.name)?;
        let provider = self.engine.provider_of(&record)?;
        provider.remove(&record.checkout, &self.engine.cx)?;
        self.remove(&worktree).map_err(|error| {
            error.hint("Make the remove hook succeed on a worktree that is gone already.")
        })
    }

    fn leaves_nothing(&self) -> Result<()> {
        let worktree = self.create("again")?;
        self.remove(&worktree)?;
        let project = &self.engine.project.root;
        let listed = Layout::at(project)
            .map(|_| Git::new(project, &self.engine.cx).run(&["worktree", "list", "--porcelain"]))
            .transpose()?;
        let is_registered =
            listed.is_some_and(|listed| listed.contains(&*worktree.path.to_string_lossy()));
        expect(
            !is_registered,
            "git still lists the worktree",
            "Remove it with `git worktree remove`, not only with `rm`.",
        )?;
        self.create("again").map(drop).map_err(|error| {
            error.hint(
                "Make the remove hook undo all that the create hook does: branches, workspaces, clients.",
            )
        })
    }

    /// Takes away the trial's worktrees and their trash, and says what has to stay.
    fn clean_up(&self, teller: &Engine) -> Result<()> {
        let engine = self.engine.with_context(&self.engine.cx.uninterruptible());
        let is_ours =
            |record: &crate::store::Record| record.checkout.name.as_str().starts_with(&self.prefix);
        for record in engine.records().iter().filter(|record| is_ours(record)) {
            let name = record.checkout.name.as_str();
            if !engine
                .remove(&RemoveRequest {
                    discard: true,
                    ..RemoveRequest::named(name)
                })
                .is_ok_and(|removed| removed.removed)
            {
                engine.forget(name)?;
                teller.cx.warn(format!(
                    "{} is left, and can be deleted by hand",
                    record.checkout.path.display()
                ));
            }
        }
        engine
            .trashed()?
            .iter()
            .filter(|entry| is_ours(&entry.record))
            .try_for_each(|entry| engine.discard_locked(entry))
    }
}
