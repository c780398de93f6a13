//! Hooks as they are run and recorded, whatever form the settings gave them in.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::file::{Handler, HookList};
use super::values::timeout_from;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub action: Action,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub is_async: bool,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    Shell(String),
    Exec {
        program: String,
        args: Vec<String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        allowed_env_vars: Vec<String>,
    },
    /// One verb of a provider script that is built into the binary.
    BuiltIn {
        provider: String,
        verb: String,
    },
}

/// Whose settings something comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// From a file inside the project, which needs approval.
    pub in_project: bool,
    /// From a coding agent's file.
    pub imported: bool,
}

/// The hooks that together are a provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderHooks {
    pub create: Vec<Hook>,
    pub status: Vec<Hook>,
    pub diff: Vec<Hook>,
    pub remove: Vec<Hook>,
}

impl ProviderHooks {
    pub fn all(&self) -> impl Iterator<Item = &Hook> {
        [&self.create, &self.status, &self.diff, &self.remove]
            .into_iter()
            .flatten()
    }

    /// Whether both make worktrees in the same way.
    pub fn creates_like(&self, other: &Self) -> bool {
        self.create
            .iter()
            .map(|hook| &hook.action)
            .eq(other.create.iter().map(|hook| &hook.action))
    }
}

impl Hook {
    pub fn shell(command: &str, timeout: Duration) -> Self {
        Self {
            action: Action::Shell(command.into()),
            timeout,
            is_async: false,
            origin: Origin::default(),
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            Action::Shell(command) => f.write_str(command),
            Action::Exec { program, args } => {
                f.write_str(&shell_words::join([program].into_iter().chain(args)))
            }
            Action::Http { url, .. } => write!(f, "POST {url}"),
            Action::BuiltIn { provider, verb } => write!(f, "{provider}.sh {verb}"),
        }
    }
}

/// Flattens groups, and drops the handlers that ramet never runs.
pub(super) fn resolve(list: &HookList, origin: Origin) -> Result<Vec<Hook>, String> {
    let mut hooks = Vec::new();
    for handler in list.0.iter().filter(|handler| handler.condition.is_none()) {
        let group_origin = Origin {
            imported: origin.imported || handler.moved_from().is_some(),
            ..origin
        };
        hooks.extend(resolve(&handler.hooks, group_origin)?);
        if let Some(action) = action_of(handler, origin)? {
            let timeout = match handler.timeout {
                Some(seconds) => timeout_from(seconds)?,
                None => DEFAULT_TIMEOUT,
            };
            let hook = Hook {
                action,
                timeout,
                is_async: handler.is_async,
                origin,
            };
            if !is_ramet_hook(&hook.to_string()) {
                hooks.push(hook);
            }
        }
    }
    Ok(hooks)
}

/// What a handler does. `None` for a mere group, and for a type that only an agent can run.
fn action_of(handler: &Handler, origin: Origin) -> Result<Option<Action>, String> {
    let action = match (handler.kind.as_deref(), &handler.command, &handler.url) {
        (None | Some("command"), Some(command), _) if command.trim().is_empty() => {
            return Err("a hook's command is empty".into());
        }
        (None | Some("command"), Some(command), _) => match &handler.args {
            Some(args) => Action::Exec {
                program: command.clone(),
                args: args.clone(),
            },
            None => Action::Shell(command.clone()),
        },
        (None | Some("http"), _, Some(url)) => Action::Http {
            url: url.clone(),
            headers: handler.headers.clone(),
            allowed_env_vars: handler.allowed_env_vars.clone(),
        },
        (None, None, None) if handler.args.is_none() => return Ok(None),
        (None | Some("command"), ..) => {
            return Err("a hook of type `command` needs `command`".into());
        }
        (Some("http"), ..) => return Err("a hook of type `http` needs `url`".into()),
        // Agents have more types, such as prompts, that only they can run.
        (Some(_), ..) if origin.imported => return Ok(None),
        (Some(other), ..) => {
            return Err(format!(
                "the hook type `{other}` is neither `command` nor `http`"
            ));
        }
    };
    Ok(Some(action))
}

/// Whether a command line calls `ramet hook`, which would call itself for ever.
pub fn is_ramet_hook(command: &str) -> bool {
    let words = shell_words::split(command).unwrap_or_default();
    words.iter().enumerate().any(|(at, word)| {
        let previous = words[..at].last().map(String::as_str);
        if matches!(previous, Some("-c" | "-lc")) {
            // The word is a command line for a shell.
            return is_ramet_hook(word);
        }
        Path::new(word).ends_with("ramet")
            && previous.is_none_or(can_precede_program)
            && has_hook_subcommand(&words[at + 1..])
    })
}

/// Whether a shell takes the word after this one for the name of a program.
fn can_precede_program(word: &str) -> bool {
    ["exec", "env", "command", "&&", "||", "|"].contains(&word)
        || word.ends_with(';')
        || word.contains('=')
}

/// Whether the first of ramet's arguments that is no option, nor an option's value, is `hook`.
fn has_hook_subcommand(args: &[String]) -> bool {
    let mut is_option_value = false;
    for arg in args {
        if !is_option_value && !arg.starts_with('-') {
            return arg.trim_end_matches(';') == "hook";
        }
        is_option_value = ["-C", "--color"].contains(&arg.as_str());
    }
    false
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_call_of_ramet_hook_is_one() {
        for call in [
            "ramet hook",
            "'/a b/ramet' -C x --trust hook",
            "A=1 ramet hook",
            "cd x && ramet hook",
            "sh -c 'exec ramet hook'",
        ] {
            assert!(super::is_ramet_hook(call), "{call}");
        }
        for other in [
            "echo 'see: ramet hook'",
            "echo ramet hook",
            "ramet env hook",
            "./my-ramet hook",
        ] {
            assert!(!super::is_ramet_hook(other), "{other}");
        }
    }
}
