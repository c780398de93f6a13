//! `provider test`: puts a provider through its contract, on worktrees of its own that it removes again.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::provider::Provider;
use crate::sys::{fs, sync};
use crate::{
    Code, CreateRequest, Engine, ListRequest, RemoveRequest, RestoreRequest, Result, Worktree, err,
    text,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContractCheck {
    pub check: String,
    /// What went wrong, and what to change.
    pub failure: Option<String>,
}

type Check = fn(&Trial) -> Result<()>;

const CHECKS: [(&str, Check); 7] = [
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

/// Tests the provider of this name, or else the one that the settings choose.
pub fn run(engine: &Engine, provider: Option<&str>) -> Result<Vec<ContractCheck>> {
    engine.approvals().settings()?;
    let cx = engine.context();
    let trial = Trial {
        engine: engine.with_context(&cx.silent()),
        provider: engine.provider(provider)?,
        prefix: format!("contract-{}", text::random_hex(3)),
    };
    let mut results = Vec::new();
    for (description, check) in CHECKS {
        cx.check_cancelled()?;
        let failure = check(&trial)
            .err()
            .map(|error| format!("{}\n{}", error.message, error.hint));
        results.push(ContractCheck {
            check: description.into(),
            failure,
        });
        for path in trial.clean_up()? {
            cx.warn(format!(
                "{} is left, and can be deleted by hand",
                path.display()
            ));
        }
    }
    Ok(results)
}

struct Trial {
    engine: Engine,
    provider: Arc<dyn Provider>,
    /// Begins the name of each of its worktrees.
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
            provider: Some(self.provider.name().into()),
            no_setup: true,
            ephemeral: true,
            prefer_head: true,
            ..CreateRequest::named(format!("{}-{suffix}", self.prefix))
        };
        Ok(self.engine.create(&request)?.worktree)
    }

    fn remove(&self, worktree: &Worktree) -> Result<()> {
        let removed = self
            .engine
            .remove(&RemoveRequest::discarding(&worktree.name))?;
        if let Some(error) = removed.error {
            return Err(error);
        }
        expect(
            removed.removed,
            "the directory is still there",
            "Set a WorktreeRemove hook that deletes $RAMET_PATH.",
        )
    }

    fn creates(&self) -> Result<()> {
        let worktree = self.create("new")?;
        let checkout = self.engine.checkout(&worktree.name)?;
        expect(
            checkout.fresh,
            "the directory existed before the call",
            "Make a new directory for each name, such as $RAMET_PATH.",
        )
    }

    fn starts_clean(&self) -> Result<()> {
        let worktree = self.create("clean")?;
        let unsaved = self.engine.work(&worktree.name)?.unsaved;
        expect(
            unsaved.is_empty(),
            &format!("it has {} {}", unsaved.summary(), unsaved.files.join(" ")),
            "Have version control ignore what the hook adds, or leave it out of the status hook's answer.",
        )
    }

    fn takes_slashes(&self) -> Result<()> {
        let advice =
            "Use $RAMET_PATH, or replace `/` in the name: `a/x` and `b/x` are different worktrees.";
        let first = self.create("a/x").map_err(|error| error.hint(advice))?;
        let second = self.create("b/x").map_err(|error| error.hint(advice))?;
        self.remove(&first)?;
        self.remove(&second)
    }

    fn runs_in_parallel(&self) -> Result<()> {
        let advice = "Derive every path and registration from the name, and take a lock around what must not run twice at once.";
        for made in sync::each(&["p1", "p2", "p3", "p4"], 4, |name| self.create(name)) {
            made.map_err(|error| error.hint(advice))?;
        }
        Ok(())
    }

    fn protects_work(&self) -> Result<()> {
        const FILE: &str = "contract notes.txt";
        let worktree = self.create("work")?;
        fs_err::write(worktree.path.join(FILE), "unsaved")?;
        let removed = self.engine.remove(&RemoveRequest::named(&worktree.name));
        expect(
            removed.is_err_and(|error| error.code == Code::UnsavedWork),
            "a worktree with a new file was not refused",
            "Make the WorktreeStatus hook list untracked files too.",
        )?;

        self.remove(&worktree)?;
        let request = RestoreRequest {
            name: worktree.name,
            new_name: None,
            no_setup: true,
        };
        let restored = self.engine.restore(&request)?.worktree;
        let content = fs::read(&restored.path.join(FILE))?;
        expect(
            content.as_deref() == Some(b"unsaved"),
            "the file did not come back",
            "Make the create hook accept the revision in $RAMET_BASE.",
        )
    }

    fn removes_again(&self) -> Result<()> {
        let worktree = self.create("gone")?;
        let checkout = self.engine.checkout(&worktree.name)?;
        self.provider.remove(&checkout, self.engine.context())?;
        self.remove(&worktree).map_err(|error| {
            error.hint("Make the remove hook succeed on a worktree that is gone already.")
        })
    }

    fn leaves_nothing(&self) -> Result<()> {
        let worktree = self.create("again")?;
        self.remove(&worktree)?;
        let linked = self.engine.repository().linked_checkouts()?;
        expect(
            linked
                .iter()
                .all(|checkout| checkout.path.as_ref() != Some(&worktree.path)),
            "git still lists the worktree",
            "Remove it with `git worktree remove`, not only with `rm`.",
        )?;
        let advice = "Make the remove hook undo all that the create hook does: branches, workspaces, clients.";
        self.create("again").map_err(|error| error.hint(advice))?;
        Ok(())
    }

    /// Takes away the trial's worktrees and their trash. Returns the directories that have to stay.
    fn clean_up(&self) -> Result<Vec<PathBuf>> {
        let engine = self
            .engine
            .with_context(&self.engine.context().uninterruptible());
        let mut worktrees = engine
            .list(&ListRequest {
                quick: true,
                all: false,
            })?
            .worktrees;
        worktrees.retain(|worktree| worktree.name.starts_with(&self.prefix));
        let mut left = Vec::new();
        for worktree in worktrees {
            let removed = engine.remove(&RemoveRequest::discarding(&worktree.name));
            if !removed.is_ok_and(|removed| removed.removed) {
                engine.forget(&worktree.name)?;
                left.push(worktree.path);
            }
        }
        engine.trash().purge_prefixed(&self.prefix)?;
        Ok(left)
    }
}
