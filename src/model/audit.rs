//! What still leads from a worktree to another checkout.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    /// What is shared although nobody has said so.
    pub findings: Vec<Leak>,
    /// What `worktree.shared` allows.
    pub shared: Vec<Leak>,
    /// The variables that the application reads from its environment alone. A program that is started
    /// without them uses what the main checkout uses.
    #[serde(default)]
    pub exported: BTreeSet<String>,
    /// The connections to a database server of which it can be shown neither that they lead to the
    /// worktree's own databases, nor that they do not.
    #[serde(default)]
    pub unproven: BTreeSet<Unproven>,
}

/// A process of the worktree that is connected to a database server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Unproven {
    pub pid: u32,
    pub program: String,
    /// The server's port.
    pub port: u16,
}

/// One way from a worktree to something of another checkout.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leak {
    #[serde(flatten)]
    pub place: Place,
    /// What it leads to, such as `PostgreSQL database shop on localhost:5432`.
    pub target: String,
    /// The worktree whose that is. Absent for the main checkout.
    pub sibling: Option<String>,
    /// The resource that is meant to take its place.
    pub resource: Option<String>,
    /// The change that ends it.
    pub fix: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Place {
    /// A line of one of the worktree's files.
    File {
        file: PathBuf,
        line: usize,
        variable: Option<String>,
    },
    /// A variable of the caller, which outranks the worktree's files.
    Inherited { variable: String },
    /// The caller, or a server in the worktree, lacks a variable that the application reads from its
    /// environment alone.
    Unexported { variable: String, pid: Option<u32> },
    /// A process in the worktree has a connection or a file open.
    Connection {
        pid: u32,
        program: String,
        /// False if the connection may be another process's, or lead to another database on that server.
        certain: bool,
    },
    /// A symbolic link leads from this path of the worktree to another checkout's file.
    Link { file: PathBuf },
}

impl std::fmt::Display for Leak {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.place {
            Place::File {
                file,
                line,
                variable,
            } => {
                let file = crate::text::printable(&file.to_string_lossy());
                let subject = variable.as_deref().unwrap_or("this line");
                write!(f, "{file}:{line}: {subject} names")?;
            }
            Place::Inherited { variable } => write!(f, "the inherited {variable} names")?,
            Place::Unexported {
                variable,
                pid: None,
            } => write!(
                f,
                "{variable} is not exported, so a program started from here uses"
            )?,
            Place::Unexported {
                variable,
                pid: Some(pid),
            } => write!(
                f,
                "process {pid} was started without {variable}, and so uses"
            )?,
            Place::Connection {
                pid,
                program,
                certain,
            } => {
                let verb = if *certain { "is" } else { "may be" };
                write!(f, "{program} (process {pid}) {verb} using")?;
            }
            Place::Link { file } => {
                let file = crate::text::printable(&file.to_string_lossy());
                write!(f, "{file} is linked to")?;
            }
        }
        match &self.sibling {
            Some(name) => write!(f, " the {} of the worktree `{name}`", self.target),
            None => write!(f, " the main checkout's {}", self.target),
        }
    }
}
