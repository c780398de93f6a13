//! Puts `ramet hook` into a coding agent's settings and takes it out again. Files are edited in
//! place: comments, order and spacing stay.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde::Serialize;
use serde_json::{Value, json};

use super::file::{File, Handler, HookList, HooksFile, MOVED_FROM};
use super::import::AgentFile;
use super::show::without_unset;
use super::{Origin, candidates, is_ramet_hook, parse, read_layer};
use crate::sys::fs::{self, read_user_file};
use crate::{Result, err};

const PROVIDER_EVENTS: [&str; 2] = ["WorktreeCreate", "WorktreeRemove"];
const GUARD_EVENT: &str = "PreToolUse";
const SESSION_EVENT: &str = "SessionStart";
const WRITING_TOOLS: &str = "Write|Edit|MultiEdit|NotebookEdit";

/// One agent's folder, and ramet's settings folder at the same level.
pub struct Installation<'a> {
    pub agent: &'a str,
    pub agent_dir: PathBuf,
    pub ramet_dir: PathBuf,
    /// How the agent is to call ramet, quoted for a shell.
    pub program: &'a str,
    pub has_status_line: bool,
    /// A hook can add lines that the agent runs before each shell command.
    pub has_env_file: bool,
}

struct JsonFile {
    path: PathBuf,
    text: String,
    root: CstRootNode,
}

impl JsonFile {
    fn open(path: &Path) -> Result<Self> {
        let text = read_user_file(path)?.unwrap_or_default();
        parse::parse::<serde_json::Map<String, Value>>(path, &text)?;
        let root = CstRootNode::parse(&text, &ParseOptions::default())
            .map_err(|cause| invalid(path, cause))?;
        Ok(Self {
            path: path.into(),
            text,
            root,
        })
    }

    fn top(&self) -> CstObject {
        self.root.object_value_or_set()
    }

    fn groups(&self, event: &str) -> Result<CstArray> {
        let groups = self
            .top()
            .object_value_or_create("hooks")
            .and_then(|hooks| hooks.array_value_or_create(event));
        groups.ok_or_else(|| {
            err!(
                InvalidSettings,
                "{}: hooks.{event} is not a list",
                self.path.display()
            )
        })
    }

    /// Removes the handlers of an event that `goes` picks, and whatever is empty after that.
    fn remove_handlers(&self, event: &str, goes: impl Fn(&Handler) -> bool) {
        let Some(hooks) = self
            .root
            .object_value()
            .and_then(|top| top.object_value("hooks"))
        else {
            return;
        };
        let Some(groups) = hooks
            .array_value(event)
            .filter(|groups| !groups.elements().is_empty())
        else {
            return;
        };
        for group in groups.elements() {
            let handlers = group
                .as_object()
                .and_then(|group| group.array_value("hooks"))
                .map(|list| list.elements())
                .unwrap_or_default();
            let (going, staying): (Vec<_>, Vec<_>) = handlers
                .into_iter()
                .partition(|node| goes(&handler_of(node)));
            if !going.is_empty() && staying.is_empty() {
                group.remove();
            } else {
                for handler in going {
                    handler.remove();
                }
            }
        }
        if groups.elements().is_empty()
            && let Some(property) = hooks.get(event)
        {
            property.remove();
        }
        if hooks.properties().is_empty()
            && let Some(property) = self.top().get("hooks")
        {
            property.remove();
        }
    }

    fn save(&self) -> Result<()> {
        let text = self.root.to_string();
        if text == self.text {
            Ok(())
        } else {
            save(&self.path, &text)
        }
    }
}

/// Writes a settings file. Follows a link, as to a folder of dotfiles, and keeps a byte order mark.
fn save(path: &Path, text: &str) -> Result<()> {
    const BOM: &[u8] = b"\xef\xbb\xbf";
    let path = fs::resolve(path);
    if !fs::exists(&path) {
        fs::create_parent(&path)?;
        return Ok(fs_err::write(&path, text)?);
    }
    let bom = fs::read_up_to(&path, 3)?
        .filter(|start| start == BOM)
        .unwrap_or_default();
    fs::replace(&path, &[&bom, text.as_bytes()].concat())
}

fn invalid(path: &Path, cause: impl std::fmt::Display) -> crate::Error {
    err!(InvalidSettings, "{}: {cause}", path.display())
}

fn open_toml(path: &Path) -> Result<toml_edit::DocumentMut> {
    read_user_file(path)?
        .unwrap_or_default()
        .parse()
        .map_err(|cause| invalid(path, cause))
}

fn is_json(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "json")
}

/// Deletes the create and remove hooks from one of ramet's settings files.
fn take_from_ramet(path: &Path) -> Result<()> {
    if is_json(path) {
        let file = JsonFile::open(path)?;
        for event in PROVIDER_EVENTS {
            file.remove_handlers(event, |_| true);
        }
        return file.save();
    }
    let mut document = open_toml(path)?;
    if let Some(hooks) = document
        .get_mut("hooks")
        .and_then(toml_edit::Item::as_table_like_mut)
    {
        for event in PROVIDER_EVENTS {
            hooks.remove(event);
        }
    }
    save(path, &document.to_string())
}

/// The handlers that do not call `ramet hook`.
fn foreign_handlers(list: HookList) -> Vec<Handler> {
    list.0
        .into_iter()
        .filter(|handler| !is_ours(handler))
        .collect()
}

/// Removes an agent's status line, if ramet is what prints it.
fn remove_our_status_line(file: &JsonFile) {
    let status_line = file
        .root
        .object_value()
        .and_then(|top| top.get("statusLine"));
    if let Some(status_line) = status_line
        && is_our_status_line(&status_line)
    {
        status_line.remove();
    }
}

fn is_our_status_line(property: &CstObjectProp) -> bool {
    let command = property
        .value()
        .and_then(|value| handler_of(&value).command);
    let words = shell_words::split(&command.unwrap_or_default()).unwrap_or_default();
    matches!(&words[..], [program, verb] if Path::new(program).ends_with("ramet") && verb == "statusline")
}

fn handler_of(node: &CstNode) -> Handler {
    let known = node
        .to_serde_value()
        .and_then(|value| serde_json::from_value::<super::import::KnownKeys<Handler>>(value).ok());
    known.unwrap_or_default().known
}

fn is_ours(handler: &Handler) -> bool {
    let args = shell_words::join(handler.args.iter().flatten());
    handler
        .command
        .as_ref()
        .is_some_and(|command| is_ramet_hook(&format!("{command} {args}")))
}

fn to_cst(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => {
            CstInputValue::Number(number.to_string().trim_end_matches(".0").into())
        }
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_cst).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .into_iter()
                .map(|(key, value)| (key, to_cst(value)))
                .collect(),
        ),
    }
}

impl Installation<'_> {
    pub fn file(&self) -> PathBuf {
        self.agent_dir.join("settings.json")
    }

    /// Opens the agent's shared settings file and its local one.
    fn open_agent_files(&self) -> Result<[JsonFile; 2]> {
        let shared = JsonFile::open(&self.file())?;
        let local = JsonFile::open(&self.agent_dir.join("settings.local.json"))?;
        Ok([shared, local])
    }

    /// Makes the agent call ramet. Returns ramet's files that the agent's hooks were moved into.
    pub fn install(&self) -> Result<Vec<PathBuf>> {
        let [shared, local] = self.open_agent_files()?;
        let mut moved_to = Vec::new();
        moved_to.extend(self.move_hooks_to_ramet(&shared, "settings")?);
        moved_to.extend(self.move_hooks_to_ramet(&local, "settings.local")?);
        self.add_our_hooks(&shared)?;
        self.add_our_status_line(&shared);
        shared.save()?;
        local.save()?;
        Ok(moved_to)
    }

    /// Moves the agent's own worktree hooks out of `file`. Returns ramet's file that got them, if any.
    fn move_hooks_to_ramet(&self, file: &JsonFile, stem: &str) -> Result<Option<PathBuf>> {
        let agent_file: AgentFile = parse::parse(&file.path, &file.text)?;
        let hooks = File::from(agent_file).hooks;
        let create = foreign_handlers(hooks.worktree_create);
        let remove = foreign_handlers(hooks.worktree_remove);
        // A remove hook counts only beside its create hook, wherever that went.
        let stem = if create.is_empty() { "settings" } else { stem };
        let mut moved_to = None;
        if !create.is_empty() || !remove.is_empty() {
            moved_to = Some(self.add_to_ramet(stem, [create, remove])?);
        }
        for event in PROVIDER_EVENTS {
            file.remove_handlers(event, |handler| !is_ours(handler));
        }
        Ok(moved_to)
    }

    fn add_our_hooks(&self, shared: &JsonFile) -> Result<()> {
        let command = format!("{} hook", self.program);
        let slow = json!({"hooks": [{"type": "command", "command": command, "timeout": 600}]});
        let guard =
            json!({"matcher": WRITING_TOOLS, "hooks": [{"type": "command", "command": command}]});
        let mut groups = vec![
            (PROVIDER_EVENTS[0], slow.clone()),
            (PROVIDER_EVENTS[1], slow),
            (GUARD_EVENT, guard),
        ];
        if self.has_env_file {
            groups.push((
                SESSION_EVENT,
                json!({"hooks": [{"type": "command", "command": command}]}),
            ));
        }
        for (event, group) in groups {
            let present = shared.groups(event)?.elements();
            let is_installed = present
                .iter()
                .any(|node| node.to_serde_value().as_ref() == Some(&group));
            if !is_installed {
                shared.remove_handlers(event, is_ours);
                shared.groups(event)?.append(to_cst(group));
            }
        }
        Ok(())
    }

    fn add_our_status_line(&self, shared: &JsonFile) {
        if self.has_status_line && shared.top().get("statusLine").is_none() {
            let command = format!("{} statusline", self.program);
            let status_line = json!({"type": "command", "command": command});
            shared.top().append("statusLine", to_cst(status_line));
        }
    }

    /// Takes ramet out of the agent's settings, and gives the agent back the hooks that were moved.
    /// Those hooks still serve `ramet new`, by the import.
    pub fn uninstall(&self) -> Result<()> {
        let [shared, local] = self.open_agent_files()?;
        let was_installed = shared.text.contains(" hook");
        let mut files_to_clear = Vec::new();
        for (file, stem) in [(&shared, "settings"), (&local, "settings.local")] {
            for event in PROVIDER_EVENTS
                .into_iter()
                .chain([GUARD_EVENT, SESSION_EVENT])
            {
                file.remove_handlers(event, is_ours);
            }
            let layer = read_layer(&self.ramet_dir, stem, Origin::default())?;
            if was_installed && let Some(layer) = layer {
                // Beside hooks that the user has added since, the moved ones are needed where they are.
                if self.has_only_moved_hooks(&layer.file.hooks) {
                    files_to_clear.push(layer.path);
                }
                self.give_hooks_back(layer.file.hooks, file)?;
            }
            remove_our_status_line(file);
        }
        shared.save()?;
        local.save()?;
        for path in &files_to_clear {
            take_from_ramet(path)?;
        }
        Ok(())
    }

    /// Whether there are provider hooks, and all of them were moved from this agent.
    fn has_only_moved_hooks(&self, hooks: &HooksFile) -> bool {
        let lists = [
            &hooks.worktree_create,
            &hooks.worktree_remove,
            &hooks.worktree_status,
            &hooks.worktree_diff,
        ];
        let groups: Vec<_> = lists.iter().flat_map(|list| &list.0).collect();
        !groups.is_empty()
            && groups
                .iter()
                .all(|group| group.moved_from() == Some(self.agent))
    }

    /// Appends the hooks that were moved from this agent to the agent's file.
    fn give_hooks_back(&self, hooks: HooksFile, file: &JsonFile) -> Result<()> {
        let lists = [hooks.worktree_create, hooks.worktree_remove];
        for (event, list) in PROVIDER_EVENTS.into_iter().zip(lists) {
            for group in list.0 {
                if group.moved_from() == Some(self.agent) {
                    let returned = without_unset(json!({"hooks": group.hooks}));
                    file.groups(event)?.append(to_cst(returned));
                }
            }
        }
        Ok(())
    }

    /// Writes the agent's create and remove handlers into ramet's settings file, and returns its path.
    fn add_to_ramet(&self, stem: &str, handlers: [Vec<Handler>; 2]) -> Result<PathBuf> {
        let [toml_path, _] = candidates(&self.ramet_dir, stem);
        let (path, hooks) = match read_layer(&self.ramet_dir, stem, Origin::default())? {
            Some(layer) => (layer.path, layer.file.hooks),
            None => (toml_path, HooksFile::default()),
        };
        let mut additions = Vec::new();
        for ((event, handlers), present) in PROVIDER_EVENTS
            .into_iter()
            .zip(handlers)
            .zip([hooks.worktree_create, hooks.worktree_remove])
        {
            let group = Handler {
                matcher: Some(format!("{MOVED_FROM}{}", self.agent)),
                hooks: HookList(handlers),
                ..Handler::default()
            };
            match present.0.as_slice() {
                _ if group.hooks.0.is_empty() => {}
                [] => additions.push((event, without_unset(json!([group])))),
                [known] if *known == group => {}
                _ => {
                    return Err(err!(
                        Conflict,
                        "both {} and {} have a {event} hook",
                        self.agent_dir.display(),
                        path.display()
                    )
                    .hint("Delete the one that you do not want, then install again."));
                }
            }
        }

        if is_json(&path) {
            let file = JsonFile::open(&path)?;
            for (event, groups) in additions {
                file.groups(event)?.replace_with(to_cst(groups));
            }
            file.save()?;
            return Ok(path);
        }
        let mut document = open_toml(&path)?;
        for (event, groups) in additions {
            let groups = groups
                .serialize(toml_edit::ser::ValueSerializer::new())
                .map_err(|cause| invalid(&path, cause))?;
            document.entry("hooks").or_insert_with(toml_edit::table)[event] =
                toml_edit::value(groups);
        }
        save(&path, &document.to_string())?;
        Ok(path)
    }
}
