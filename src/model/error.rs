//! One error type for every interface: a code, a cause and a next step.

use std::io;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::work::Unsaved;
use crate::text::mask_passwords;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. Exit codes, RPC codes and HTTP statuses all derive from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    Usage,
    WorktreeInvalidSlug,
    InvalidWorktree,
    InvalidSettings,
    LimitExceeded,
    WorktreeNotGitRepo,
    WorktreeCreateFailed,
    NotFound,
    NotReady,
    PathInUse,
    MissingProgram,
    GitFailed,
    FetchFailed,
    HookFailed,
    ResourceFailed,
    Conflict,
    DamagedRecord,
    Io,
    Cancelled,
    UnsavedWork,
    InUse,
    Untrusted,
    Unauthorized,
    Forbidden,
}

impl Code {
    pub fn exit_code(self) -> u8 {
        use Code::*;
        match self {
            Usage | WorktreeInvalidSlug | InvalidWorktree | InvalidSettings | LimitExceeded => 2,
            UnsavedWork | InUse => 3,
            Untrusted => 4,
            _ => 1,
        }
    }

    pub fn rpc_code(self) -> i32 {
        match self.exit_code() {
            2 => -32602,
            exit => -32000 - i32::from(exit),
        }
    }

    pub fn http_status(self) -> u16 {
        use Code::*;
        match self {
            Usage | WorktreeInvalidSlug | InvalidWorktree | InvalidSettings
            | WorktreeNotGitRepo => 400,
            Unauthorized => 401,
            Forbidden | Untrusted => 403,
            NotFound => 404,
            UnsavedWork | InUse | NotReady | PathInUse | Conflict => 409,
            LimitExceeded => 413,
            _ => 500,
        }
    }

    fn usual_hint(self) -> &'static str {
        match self {
            Self::Usage | Self::InvalidWorktree => "See `ramet help`.",
            Self::InvalidSettings => "Correct the settings; docs/settings.md lists every key.",
            Self::NotFound => "`ramet list` shows the worktrees.",
            Self::GitFailed => "Fix what git reports, then run the command again.",
            Self::HookFailed => "Fix the hook, then run the command again.",
            Self::Cancelled => "Run the command again when you want it done.",
            _ => "Fix the cause and run the command again; `ramet doctor` checks the set-up.",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
    /// What a refused removal would have lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<Box<Unsaved>>,
    /// What the message has shown for approval.
    #[serde(skip)]
    pub shown: Option<Box<Shown>>,
}

/// Commands that the user was asked to approve. `Engine::trust_shown` approves just these.
#[derive(Clone, Debug)]
pub struct Shown {
    /// The root of the project that they belong to.
    pub project: std::path::PathBuf,
    pub(crate) digest: String,
}

impl Error {
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        let message = mask_passwords(message.as_ref());
        Self {
            code,
            message,
            hint: code.usual_hint().into(),
            unsaved: None,
            shown: None,
        }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    /// Says what was being done when the error happened.
    pub fn during(mut self, activity: impl std::fmt::Display) -> Self {
        self.message = format!("{activity}: {}", self.message);
        self
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(Code::Cancelled, "interrupted")
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        let converted = Self::new(Code::Io, error.to_string());
        match error.kind() {
            StorageFull | QuotaExceeded => converted.hint(
                "Free some disk space (`ramet gc --empty-trash` may help), then run the command again.",
            ),
            PermissionDenied | ReadOnlyFilesystem => {
                converted.hint("Make that place readable and writable for you, then run the command again.")
            }
            _ => converted,
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

/// Builds an [`Error`] from a code and a format string.
macro_rules! err {
    ($code:ident, $($message:tt)*) => {
        $crate::Error::new($crate::Code::$code, format!($($message)*))
    };
}
pub(crate) use err;
