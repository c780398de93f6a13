//! The shape of one settings file. `settings.schema.json` is generated from these types.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::ResourceSettings;
use super::values::Scalar;

/// Settings for ramet, in `settings.toml` or `settings.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "ramet settings")]
pub struct File {
    /// This schema's location, for editors.
    #[serde(rename = "$schema", skip_serializing)]
    #[schemars(!skip_serializing)]
    pub schema: Option<String>,
    /// Whether to read a coding agent's worktree settings as the lowest layer. Default: true.
    pub import: Option<bool>,
    pub worktree: WorktreeFile,
    pub hooks: HooksFile,
    /// Variables for hooks and for commands run in a worktree. They may use `${resource.field}`.
    pub env: BTreeMap<String, Scalar>,
    /// The variables to set in each ignored dotenv file, by its path. They may use `${resource.field}`.
    pub files: BTreeMap<String, BTreeMap<String, Scalar>>,
    /// What each worktree gets for itself, by name.
    pub resources: BTreeMap<String, ResourceSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorktreeFile {
    /// The folder that holds the worktrees. May be absolute, or use `~` and `{project}`.
    pub root: Option<String>,
    /// Put before a worktree's name to give its branch. Default: `worktree-`.
    pub branch_prefix: Option<String>,
    /// Where new worktrees start. Default: `fresh`.
    pub base_ref: Option<BaseRef>,
    /// How old the last fetch may be for `fresh`. Default: `1h`.
    pub fetch_after: Option<Span>,
    /// `auto` (default), `git`, `hook`, `jj`, `hg`, `svn`, `fossil` or `copy`.
    pub provider: Option<String>,
    /// More `.worktreeinclude` patterns.
    pub include: Vec<String>,
    /// Apply the includes to hook-based worktrees too. Default: false.
    pub include_for_hooks: Option<bool>,
    /// Folders to link to the main checkout's.
    pub symlink_directories: Vec<String>,
    /// What worktrees share with the main checkout on purpose: variables, databases, ports or paths.
    pub shared: Vec<Scalar>,
    /// Check out only these folders and the top-level files.
    pub sparse_paths: Vec<String>,
    /// Patterns of more ignored paths that removal need not keep.
    pub disposable: Vec<String>,
    /// How many checkouts to prepare in advance: `auto` (default) or a number.
    pub spares: Option<SpareCount>,
    /// How long an ephemeral worktree may be idle. Default: `30d`.
    pub stale_after: Option<Span>,
    /// How long a removal can be restored. Default: `14d`.
    pub keep_removed: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BaseRef {
    /// Origin's default branch.
    Fresh,
    /// The current checkout's HEAD, without the network.
    Head,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(
    rename_all = "lowercase",
    expecting = "expected \"auto\" or a number from 0 to 255"
)]
pub enum SpareCount {
    Auto,
    #[serde(untagged)]
    Count(u8),
}

/// A length of time, such as `90s`, `2h` or `14d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
        match humantime::parse_duration(text.trim()) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("{text:?} is longer than the limit of 100 years")),
            Err(_) => Err(format!(
                "{text:?} is not a length of time such as \"90s\", \"2h\" or \"14d\""
            )),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
pub struct HooksFile {
    /// Makes the worktree in place of git, and prints its path.
    pub worktree_create: HookList,
    /// Prints what removing a hook-based worktree would lose.
    pub worktree_status: HookList,
    /// Prints a hook-based worktree's changes as a patch.
    pub worktree_diff: HookList,
    /// Deletes a hook-based worktree.
    pub worktree_remove: HookList,
    /// Runs in every new worktree.
    pub worktree_setup: HookList,
    /// Runs in a worktree before it is removed.
    pub worktree_teardown: HookList,
}

/// One handler, or a group of them as coding agents write it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Handler {
    /// Accepted and ignored.
    pub matcher: Option<String>,
    /// The handlers of a group.
    pub hooks: HookList,
    /// `command` (default) or `http`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// A line for `sh -c` or, with `args`, a program.
    pub command: Option<String>,
    /// Arguments for `command`, which then runs without a shell.
    pub args: Option<Vec<String>>,
    /// Seconds. Default: 600.
    pub timeout: Option<f64>,
    /// Start it and do not wait. It never supplies the path.
    #[serde(rename = "async", skip_serializing_if = "std::ops::Not::not")]
    pub is_async: bool,
    /// A handler with a condition is skipped.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    /// Where an `http` handler posts the payload.
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// The variables that `headers` may name as `$NAME` or `${NAME}`.
    pub allowed_env_vars: Vec<String>,
    /// Accepted and ignored.
    pub status_message: Option<String>,
}

/// ramet ignores `matcher`, so `ramet install` uses it to say whose hooks a group was.
pub const MOVED_FROM: &str = "moved from ";

impl Handler {
    pub fn moved_from(&self) -> Option<&str> {
        self.matcher.as_ref()?.strip_prefix(MOVED_FROM)
    }
}

/// A command, a handler, or a list of either.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct HookList(pub Vec<Handler>);

// By hand, because an untagged enum would hide the line and the cause of a mistake inside a handler.
impl<'de> Deserialize<'de> for HookList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;

        impl<'de> Visitor<'de> for Forms {
            type Value = Vec<Handler>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a command, a handler or a list of them")
            }

            fn visit_str<E: de::Error>(self, command: &str) -> Result<Self::Value, E> {
                Ok(vec![Handler {
                    command: Some(command.into()),
                    ..Handler::default()
                }])
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Ok(vec![Handler::deserialize(MapAccessDeserializer::new(map))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, seq: A) -> Result<Self::Value, A::Error> {
                let lists = Vec::<HookList>::deserialize(SeqAccessDeserializer::new(seq))?;
                Ok(lists.into_iter().flat_map(|list| list.0).collect())
            }
        }

        deserializer.deserialize_any(Forms).map(Self)
    }
}

impl JsonSchema for HookList {
    fn schema_name() -> Cow<'static, str> {
        "HookList".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one =
            json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<Handler>()] });
        json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
    }
}
