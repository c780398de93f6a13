//! `init`: looks at a project and writes settings that work as they are.

mod includes;
mod installers;
mod packages;
mod resources;
mod services;
mod stack;
mod survey;
mod uses;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::{self, patterns};
use crate::sys::fs;
use crate::{Engine, Result, Vcs, err};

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

/// Looks at the project and writes its settings. It never overwrites, and approves only what it wrote itself.
pub fn run(engine: &Engine) -> Result<Initialised> {
    let project = engine.project();
    project.require_main_checkout()?;
    let [file, other] = settings::candidates(&project.settings_dir().join(".ramet"), "settings");
    if let Some(existing) = [&file, &other].into_iter().find(|file| fs::exists(file)) {
        return Err(err!(Conflict, "{} exists already", existing.display())
            .hint("Edit it; `ramet config` shows what is in force."));
    }
    let approval = engine.approval()?;
    // `--trust` approves for one call, and must not become an approval for good.
    let was_trusted =
        approval.trusted && (approval.items.is_empty() || !engine.context().is_trusted());
    let has_hooks = !engine.settings()?.provider_hooks.create.is_empty();

    let mut draft = Draft::default();
    draft.found.push(match project.vcs {
        _ if has_hooks => "a WorktreeCreate hook, which makes the worktrees".into(),
        Some(vcs) => format!("a {} checkout", vcs.name()),
        None => "no version control: worktrees are copies".into(),
    });
    let survey = survey::Survey::of(engine)?;
    draft.provided.extend(survey.included.iter().cloned());
    packages::add(engine, &survey, &mut draft)?;
    includes::add_files(&survey, &mut draft);
    resources::add(engine, &survey, &mut draft);
    includes::name_the_rest(engine, &survey, &mut draft)?;

    write_new(&file, &settings_text(&draft, project.vcs, has_hooks))?;
    if !draft.private_resources.is_empty() {
        write_private_settings(engine, &file, &draft.private_resources)?;
    }
    if was_trusted {
        engine.with_context(engine.context()).trust()?;
    }
    Ok(Initialised {
        file,
        found: draft.found,
        changes: draft.changes,
        trusted: was_trusted,
    })
}

fn settings_text(draft: &Draft, vcs: Option<Vcs>, has_hooks: bool) -> String {
    let mut text = String::from(
        "# Settings for ramet. After a change here, run `ramet trust`.\n\n[worktree]\n",
    );
    if vcs.is_none() && !has_hooks {
        text += "provider = \"copy\"\n";
    }
    text += "# Ignored files and folders to copy from the main checkout.\n";
    text += &format!("include = {}\n", toml_list(&draft.include));
    if vcs != Some(Vcs::Git) || has_hooks {
        text += "includeForHooks = true\n";
    }
    text += "\n[hooks]\n# Runs in each new worktree.\n";
    text += &format!("WorktreeSetup = {}\n", toml_list(&draft.setup));
    text + &draft.resources
}

fn write_private_settings(engine: &Engine, shared_file: &Path, resources: &str) -> Result<()> {
    let file = shared_file.with_file_name("settings.local.toml");
    engine
        .repository()
        .exclude(Path::new(".ramet/settings.local.toml"))?;
    write_new(
        &file,
        &format!("# Your own settings for ramet. Keep them out of version control.\n{resources}"),
    )?;
    fs::set_mode(&file, 0o600)
}

/// Those of these paths that could be copied. A system that cannot be asked now is asked at each creation.
fn includable(engine: &Engine, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let ignored = engine.repository().ignored_and_untracked(paths)?;
    Ok(ignored.unwrap_or_else(|| paths.iter().cloned().collect()))
}

impl Draft {
    /// Says why something stays shared, and has the settings show the `table` that would end that.
    fn leave_off(&mut self, label: &str, obstacle: &str, table: &str) {
        let obstacle = obstacle.replace('\n', " ");
        self.found
            .push(format!("{label}: left shared, because {obstacle}"));
        if !table.is_empty() {
            let commented = table.trim_end().replace('\n', "\n# ");
            self.resources += &format!(
                "\n# Off, because {}. Until then, worktrees share the main checkout's.\n# {commented}\n",
                crate::text::printable(&obstacle)
            );
        }
    }

    /// Has each worktree get a copy of an ignored file or folder.
    fn copy(&mut self, path: &Path, is_folder: bool, remark: &str) {
        if !fs::is_within(path, &self.provided) {
            let pattern = String::from_utf8_lossy(&patterns::exactly(path)).into_owned();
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
