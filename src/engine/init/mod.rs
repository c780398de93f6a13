//! `init`: looks at a project and writes settings that work as they are.

mod includes;
mod packages;
mod resources;
mod survey;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::error::err;
use crate::git::{self, Git, Layout, exclude};
use crate::project::Vcs;
use crate::{Result, fs, settings};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Initialised {
    pub file: PathBuf,
    /// What was found, and what follows from it.
    pub found: Vec<String>,
    /// The lines of tracked code that name a database or a port, which ramet never edits.
    pub changes: Vec<CodeChange>,
    /// False if other settings in the project, which `init` did not write, need approval too.
    pub trusted: bool,
}

/// A line to change, so that a variable can point it at a worktree's own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CodeChange {
    pub file: PathBuf,
    pub line: usize,
    /// The line as it should be, without its indentation. Absent if the file cannot read a variable.
    pub text: Option<String>,
    pub reason: String,
}

/// The settings while they are being put together.
#[derive(Default)]
struct Draft {
    found: Vec<String>,
    changes: Vec<CodeChange>,
    /// Patterns for `worktree.include`.
    include: Vec<String>,
    /// The ignored paths that a worktree gets, or that a resource stands for.
    provided: BTreeSet<PathBuf>,
    setup: Vec<String>,
    /// The `[resources]` tables, as TOML.
    resources: String,
    /// Those that hold a password which is in no commit so far.
    private_resources: String,
}

impl Engine {
    /// Never overwrites, and approves only what it wrote itself.
    pub fn init(&self) -> Result<Initialised> {
        self.project.require_main_checkout()?;
        let [file, other] = settings::candidates(&self.settings_dir().join(".ramet"), "settings");
        if let Some(existing) = [&file, &other].into_iter().find(|file| fs::exists(file)) {
            return Err(err!(Conflict, "{} exists already", existing.display())
                .hint("Edit it; `ramet config` shows what is in force."));
        }
        let approval = self.approval()?;
        let was_trusted = approval.trusted && (approval.items.is_empty() || !self.cx.is_trusted());
        let has_hooks = !self.settings()?.provider_hooks.create.is_empty();

        let mut draft = Draft::default();
        draft.found.push(match self.project.vcs {
            _ if has_hooks => "a WorktreeCreate hook, which makes the worktrees".into(),
            Some(vcs) => format!("a {} checkout", vcs.name()),
            None => "no version control: worktrees are copies".into(),
        });
        let survey = survey::Survey::of(self)?;
        draft.provided.extend(survey.included.iter().cloned());
        packages::add(self, &survey, &mut draft)?;
        includes::add_files(&survey, &mut draft);
        resources::add(self, &survey, &mut draft);
        includes::name_the_rest(self, &survey, &mut draft)?;

        write_new(&file, &self.settings_text(&draft, has_hooks))?;
        if !draft.private_resources.is_empty() {
            self.write_private_settings(&file, &draft.private_resources)?;
        }
        if was_trusted {
            self.with_context(&self.cx).trust()?;
        }
        Ok(Initialised {
            file,
            found: draft.found,
            changes: draft.changes,
            trusted: was_trusted,
        })
    }

    fn settings_text(&self, draft: &Draft, has_hooks: bool) -> String {
        let mut text = String::from(
            "# Settings for ramet. After a change here, run `ramet trust`.\n\n[worktree]\n",
        );
        if self.project.vcs.is_none() && !has_hooks {
            text += "provider = \"copy\"\n";
        }
        text += "# Ignored files and folders to copy from the main checkout.\n";
        text += &format!("include = {}\n", toml_list(&draft.include));
        if self.project.vcs != Some(Vcs::Git) || has_hooks {
            text += "includeForHooks = true\n";
        }
        text += "\n[hooks]\n# Runs in each new worktree.\n";
        text += &format!("WorktreeSetup = {}\n", toml_list(&draft.setup));
        text + &draft.resources
    }

    fn write_private_settings(&self, shared_file: &Path, resources: &str) -> Result<()> {
        let file = shared_file.with_file_name("settings.local.toml");
        if let Some(layout) = Layout::at(&self.project.root) {
            exclude::add(&layout, &[b"/.ramet/settings.local.toml".into()])?;
        }
        write_new(
            &file,
            &format!(
                "# Your own settings for ramet. Keep them out of version control.\n{resources}"
            ),
        )?;
        fs::set_mode(&file, 0o600)
    }

    /// Those of these paths that could be copied. Only git is asked now; other systems are at each create.
    fn includable(&self, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        let root = &self.project.root;
        match Layout::at(root) {
            Some(_) => git::ignored_and_untracked(&Git::new(root, &self.cx), paths),
            None => Ok(paths.iter().cloned().collect()),
        }
    }
}

impl Engine {
    fn is_tracked(&self, path: &Path) -> bool {
        let git = Git::new(&self.project.root, &self.cx).literal();
        let listed = git.bytes(&[Path::new("ls-files"), Path::new("--"), path]);
        listed.is_ok_and(|listed| !listed.is_empty())
    }
}

impl Draft {
    /// Has each worktree get a copy of an ignored file or folder.
    fn copy(&mut self, path: &Path, is_folder: bool, remark: &str) {
        if !fs::is_within(path, &self.provided) {
            let pattern = String::from_utf8_lossy(&exclude::pattern(path)).into_owned();
            self.include
                .push(if is_folder { pattern + "/" } else { pattern });
            self.provided.insert(path.into());
        }
        self.found.push(format!("{}: {remark}", path.display()));
    }
}

fn write_new(file: &Path, text: &str) -> Result<()> {
    fs::create_parent(file)?;
    Ok(fs_err::File::create_new(file)?.write_all(text.as_bytes())?)
}

fn toml_text(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// On one line if that is short, and else an item to a line.
fn toml_list(items: &[String]) -> String {
    let quoted: Vec<String> = items.iter().map(|item| toml_text(item)).collect();
    let on_one_line = format!("[{}]", quoted.join(", "));
    if on_one_line.len() <= 80 {
        return on_one_line;
    }
    format!("[\n    {},\n]", quoted.join(",\n    "))
}
