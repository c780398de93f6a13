//! The command line. Help, man pages, completions and `docs/commands.md` are generated from it.

use std::path::PathBuf;

use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::ArgValueCandidates;

use super::completion::worktree_names;
use crate::features::install::Agent;
use crate::settings::Span;
use crate::{CreateRequest, ServiceRequest};

const GROUPS: [(&str, &[&str]); 7] = [
    (
        "Worktrees",
        &[
            "new", "list", "status", "audit", "path", "remove", "restore", "forget", "adopt",
        ],
    ),
    (
        "Working in one",
        &["cd", "exec", "run", "env", "setup", "logs", "db"],
    ),
    ("Its services", &["start", "stop", "restart", "open"]),
    ("Results", &["diff", "apply", "arena"]),
    (
        "The project",
        &[
            "init", "trust", "config", "provider", "warm", "gc", "doctor",
        ],
    ),
    (
        "Agents and servers",
        &["install", "hook", "statusline", "mcp", "serve"],
    ),
    ("Your shell", &["shell-init", "completions", "man"]),
];

const EXAMPLES: &str = "Examples:
  ramet init                          Write settings that suit this project
  cd \"$(ramet new fix-login)\"         Work in a copy of your own
  ramet new '#123'                    Look at a pull request
  ramet run -- claude                 Give an agent a worktree, and clean up after it
  ramet run --discard -- make test    The same for a CI step
  ramet remove fix-login              Refuses if any work would be lost";

/// Isolated, ready-to-work copies of a project, with their own databases and ports
#[derive(Parser)]
#[command(name = "ramet", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Act as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Approve the project's settings for this call only
    #[arg(long, global = true)]
    pub trust: bool,
    /// Print only results, warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Log each step
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create a worktree, or re-attach to it, and print its path
    #[command(
        after_help = "Examples:\n  ramet new\n  ramet new hotfix --base v1.2\n  ramet new try --carry\n  ramet new '#123'"
    )]
    New(New),
    /// List the worktrees
    #[command(visible_alias = "ls")]
    List {
        /// Skip the look at each tree
        #[arg(long)]
        quick: bool,
        /// Cover every project
        #[arg(long)]
        all: bool,
    },
    /// Show one worktree: its unsaved work and its resources
    Status {
        /// Default: the worktree that you are in
        #[arg(add = ArgValueCandidates::new(worktree_names))]
        name: Option<String>,
    },
    /// List what still leads to the main checkout's or a sibling's databases, ports and folders
    Audit {
        /// Default: the worktree that you are in, or else all
        #[arg(add = ArgValueCandidates::new(worktree_names))]
        name: Option<String>,
    },
    /// Print a worktree's path
    Path(Here),
    /// Remove worktrees, if no work would be lost
    #[command(visible_alias = "rm")]
    Remove {
        /// Names or paths. Default: the worktree that you are in
        #[arg(value_name = "NAME", add = ArgValueCandidates::new(worktree_names))]
        names: Vec<String>,
        /// Remove even unsaved work; `restore` can bring it back
        #[arg(long, alias = "force", short_alias = 'f')]
        discard: bool,
        /// Keep the worktree's branch
        #[arg(long)]
        keep_branch: bool,
    },
    /// Undo a removal, or list those that can be undone
    Restore {
        /// The name that it had, or the id of one removal
        name: Option<String>,
        /// Restore it under another name
        #[arg(long = "as", value_name = "NEW", requires = "name")]
        new_name: Option<String>,
        /// Leave resources, setup hooks and services for `ramet setup`
        #[arg(long)]
        no_setup: bool,
    },
    /// Release a worktree's resources and drop its record, leaving the directory
    Forget(Here),
    /// Take over a git worktree that ramet did not make
    Adopt {
        /// Its directory
        path: PathBuf,
        /// Its name. Default: that of the directory
        #[arg(long = "as", value_name = "NAME")]
        name: Option<String>,
    },

    /// Go to a worktree, or pick one (needs `shell-init`)
    Cd {
        /// A worktree, or `-` for the main checkout
        #[arg(add = ArgValueCandidates::new(worktree_names))]
        name: Option<String>,
    },
    /// Run a command in a worktree, with its variables
    #[command(
        after_help = "Example:\n  ramet exec fix-login -- npm test\n  ramet exec -- npm test"
    )]
    Exec {
        #[command(flatten)]
        target: Here,
        /// The program and its arguments
        #[arg(
            trailing_var_arg = true,
            allow_hyphen_values = true,
            value_name = "CMD"
        )]
        command: Vec<String>,
    },
    /// Create a worktree, run a command or a shell in it, and clean up
    #[command(
        after_help = "Examples:\n  ramet run\n  ramet run review -- claude\n  ramet run --discard --ttl 2h -- make test"
    )]
    Run(Run),
    /// Print the variables of a worktree's resources
    #[command(after_help = "Example:\n  eval \"$(ramet env fix-login --shell)\"")]
    Env {
        #[command(flatten)]
        target: Here,
        /// Print commands for a shell in place of dotenv lines
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "bash")]
        shell: Option<Shell>,
    },
    /// Finish or repeat a worktree's setup, and restart its services
    Setup(Here),
    /// Print the output of a worktree's hooks and services
    Logs {
        #[command(flatten)]
        target: Here,
        /// Only this service's, or `hooks`
        source: Option<String>,
        /// Go on printing what comes
        #[arg(short, long, conflicts_with = "json")]
        follow: bool,
    },

    /// Start a worktree's services, without repeating its setup
    #[command(after_help = "Examples:\n  ramet start\n  ramet start fix-login --service web")]
    Start(Services),
    /// Stop a worktree's services; their data and ports stay
    #[command(after_help = "Example:\n  ramet stop --all")]
    Stop(Services),
    /// Stop and start a worktree's services
    Restart(Services),
    /// Open a worktree's URL in the browser, or its folder in an editor
    Open {
        #[command(flatten)]
        target: Here,
        /// Use $VISUAL, $EDITOR or `code`
        #[arg(long)]
        editor: bool,
    },

    /// Save, roll back, reset and open a worktree's databases
    #[command(
        subcommand,
        after_help = "Examples:\n  ramet db snapshot --as before-migration\n  ramet db rollback\n  ramet db shell -- -c 'select count(*) from users'"
    )]
    Db(DbCommand),

    /// Show a worktree's changes since it was made, committed or not
    Diff(Here),
    /// Bring a worktree's changes into the main checkout, wholly or not at all
    Apply(Here),
    /// Run commands side by side, each in a worktree of its own
    #[command(
        after_help = "Example:\n  ramet arena a='claude -p \"fix it\"' b='codex exec \"fix it\"' --check 'make test'"
    )]
    Arena {
        /// A new worktree's name, and the shell command to run in it
        #[arg(required = true, value_name = "NAME=CMD")]
        entries: Vec<String>,
        /// Run this in each worktree afterwards
        #[arg(long, value_name = "CMD")]
        check: Option<String>,
    },

    /// Look at the project and write settings for it
    Init,
    /// Approve the commands in the project's settings, or the code of a pull request
    Trust {
        /// A pull request, as '#7' or its URL, whose present commit may run and have secrets
        #[arg(conflicts_with_all = ["show", "revoke"])]
        request: Option<String>,
        /// Only show what needs approval
        #[arg(long, conflicts_with = "revoke")]
        show: bool,
        /// Withdraw the approval
        #[arg(long)]
        revoke: bool,
    },
    /// Show the settings in force, and where each comes from
    Config {
        /// Print the JSON Schema of a settings file
        #[arg(long)]
        schema: bool,
    },
    /// List, show and test providers
    #[command(subcommand)]
    Provider(ProviderCommand),
    /// Prepare spare checkouts and databases, which make `new` instant
    Warm {
        /// How many. Default: the `spares` setting, and at least one
        #[arg(value_name = "N")]
        count: Option<u8>,
    },
    /// Collect what is interrupted, deleted by hand or expired
    Gc(Gc),
    /// Check the set-up, and show the disk used
    Doctor {
        /// Mend what can be mended safely
        #[arg(long)]
        fix: bool,
    },

    /// Make a coding agent create its worktrees through ramet
    Install {
        /// Whose settings to edit
        agent: Agent,
        /// For all your projects
        #[arg(long)]
        user: bool,
        /// Take ramet out again
        #[arg(long)]
        uninstall: bool,
    },
    /// Act on a coding agent's hook event, read from stdin
    Hook,
    /// Print the branch and name of the worktree that an agent is in
    Statusline,
    /// Serve the Model Context Protocol on stdin and stdout
    Mcp,
    /// Serve JSON-RPC on stdin and stdout, or HTTP with a web page
    #[command(
        after_help = "Examples:\n  ramet serve --stdio\n  ramet serve --http 127.0.0.1:7070 -- npm run dev"
    )]
    Serve(Serve),

    /// Print the shell code for `ramet cd`, each worktree's variables, and completions
    #[command(
        after_help = "Examples:\n  eval \"$(ramet shell-init bash)\"\n  ramet shell-init fish | source"
    )]
    ShellInit {
        /// Your shell
        shell: Shell,
    },
    /// Print the shell code for completions alone
    Completions {
        /// Your shell
        shell: Shell,
    },
    /// Write the man pages into a folder
    Man {
        /// Such as ~/.local/share/man/man1
        #[arg(id = "folder", value_name = "DIR")]
        dir: PathBuf,
    },

    /// Prints the commands that give a shell the variables of the directory that it stands in
    #[command(hide = true)]
    ShellEnv {
        shell: Shell,
        /// Only put back what an earlier call has changed
        #[arg(long)]
        leave: bool,
    },
    /// Runs the background work that another ramet left
    #[command(hide = true)]
    Background { jobs: String },
}

#[derive(Args)]
pub struct New {
    /// A name, '#123' or a pull request's URL. Default: a generated name
    #[arg(add = ArgValueCandidates::new(worktree_names))]
    name: Option<String>,
    /// Start from this revision
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Check out this local or remote branch, or make it
    #[arg(long)]
    branch: Option<String>,
    /// One of `ramet provider list`
    #[arg(long)]
    provider: Option<String>,
    /// Start from HEAD and bring the uncommitted changes along, and from inside a worktree its data
    #[arg(long)]
    carry: bool,
    /// Start with this worktree's commits, uncommitted changes and data
    #[arg(long, value_name = "WORKTREE", add = ArgValueCandidates::new(worktree_names))]
    from: Option<String>,
    /// Check out only this folder; may be repeated
    #[arg(long, value_name = "DIR")]
    sparse: Vec<String>,
    /// Fetch from origin first
    #[arg(long, overrides_with = "no_fetch")]
    fetch: bool,
    /// Do not fetch
    #[arg(long)]
    no_fetch: bool,
    /// Leave resources, setup hooks and services for `ramet setup`
    #[arg(long)]
    no_setup: bool,
    /// Keep the worktree if its setup fails
    #[arg(long)]
    keep_on_failure: bool,
    /// Let gc remove it once it is idle and has no unsaved work
    #[arg(long)]
    ephemeral: bool,
    /// Ephemeral, and due after this time, such as 2h
    #[arg(long, value_name = "TIME")]
    ttl: Option<Span>,
}

impl New {
    pub fn request(&self) -> CreateRequest {
        CreateRequest {
            name: self.name.clone(),
            base: self.base.clone(),
            branch: self.branch.clone(),
            provider: self.provider.clone(),
            carry: self.carry,
            from: self.from.clone(),
            sparse: self.sparse.clone(),
            fetch: (self.fetch || self.no_fetch).then_some(self.fetch),
            no_setup: self.no_setup,
            keep_on_failure: self.keep_on_failure,
            ephemeral: self.ephemeral,
            ttl: self.ttl,
            ..CreateRequest::default()
        }
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub new: New,
    /// Keep the worktree afterwards
    #[arg(long, conflicts_with = "discard")]
    pub keep: bool,
    /// Remove it afterwards even with unsaved work, which `restore` can bring back
    #[arg(long)]
    pub discard: bool,
    /// Continue a recorded session. Default: the latest
    #[arg(long, value_name = "ID", conflicts_with = "name")]
    pub resume: Option<Option<String>>,
    /// Open the session in a tmux window
    #[arg(long)]
    pub tmux: bool,
    /// Default: your shell
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct Gc {
    /// Change nothing, and give a reason for each worktree
    #[arg(long)]
    pub dry_run: bool,
    /// Also remove named worktrees whose commits are merged
    #[arg(long)]
    pub merged: bool,
    /// Free the trash now, and the data that is kept with it
    #[arg(long)]
    pub empty_trash: bool,
    /// Also drop expired databases that any machine left on the project's servers
    #[arg(long)]
    pub server: bool,
    /// Cover every project, deleted ones too
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("protocol").required(true).args(["stdio", "http"]))]
pub struct Serve {
    /// JSON-RPC 2.0, a message to a line
    #[arg(long)]
    pub stdio: bool,
    /// A daemon with a web page. Default: any free port on loopback
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:0")]
    pub http: Option<String>,
    /// A project to serve; may be repeated. Default: this one
    #[arg(long, value_name = "DIR", conflicts_with = "stdio")]
    pub project: Vec<PathBuf>,
    /// What each new session runs
    #[arg(last = true, value_name = "CMD", conflicts_with = "stdio")]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct Here {
    /// A worktree's name or path. Default: the one that you are in
    #[arg(add = ArgValueCandidates::new(worktree_names))]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct Services {
    #[command(flatten)]
    worktree: Here,
    /// Only this resource, or this service of a Compose stack
    #[arg(long, value_name = "S")]
    service: Option<String>,
    /// In every worktree of the project
    #[arg(long, conflicts_with = "name")]
    all: bool,
}

impl Services {
    pub fn request(&self) -> ServiceRequest {
        ServiceRequest {
            name: self.worktree.name.clone(),
            service: self.service.clone(),
            all: self.all,
        }
    }
}

#[derive(Subcommand)]
pub enum DbCommand {
    /// List the databases, with their sizes and snapshots
    #[command(visible_alias = "ls")]
    List(Here),
    /// Save the data
    Snapshot {
        #[command(flatten)]
        worktree: Here,
        /// Default: the next number
        #[arg(long = "as", value_name = "LABEL")]
        label: Option<String>,
    },
    /// Go back to a snapshot; what the databases held becomes an undo point
    Rollback {
        #[command(flatten)]
        worktree: Here,
        /// Default: the latest snapshot that you took
        #[arg(long = "to", value_name = "LABEL")]
        label: Option<String>,
    },
    /// Take a fresh copy of the source or seed; what the databases held becomes an undo point
    Reset(Here),
    /// Delete a snapshot for good
    Delete {
        #[command(flatten)]
        worktree: Here,
        /// Its label
        #[arg(long = "snapshot", value_name = "LABEL")]
        label: String,
    },
    /// Open a database in psql, mysql, sqlite3 or redis-cli
    Shell {
        #[command(flatten)]
        worktree: Here,
        /// Default: the only database that is not `scratch`, or else `db`
        #[arg(long)]
        resource: Option<String>,
        /// Further arguments for the client
        #[arg(last = true)]
        args: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum ProviderCommand {
    /// List the providers, and mark the one that is used here
    List,
    /// Print a built-in provider's script, as a start for your own
    Show {
        /// jj, hg, svn, fossil or copy
        name: String,
    },
    /// Put the project's provider through the contract
    Test {
        /// Default: the one that is used here
        name: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// The command, with its help in groups.
pub fn command() -> clap::Command {
    let command = Cli::command();
    let heading = *command.get_styles().get_header();
    let about = |name: &str| {
        command
            .find_subcommand(name)
            .and_then(clap::Command::get_about)
            .map(ToString::to_string)
            .unwrap_or_default()
    };
    let groups = GROUPS.map(|(title, names)| {
        format!(
            "{heading}{title}:{heading:#}\n{}\n",
            names
                .iter()
                .map(|name| format!("  {name:<13}{}\n", about(name)))
                .collect::<String>()
        )
    });
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{heading}Options:{heading:#}\n{{options}}{{after-help}}",
        groups.concat()
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_a_group() {
        command().debug_assert();
        let mut grouped: Vec<_> = GROUPS
            .iter()
            .flat_map(|(_, names)| names.iter().copied())
            .collect();
        let command = command();
        let mut all: Vec<_> = command
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .map(clap::Command::get_name)
            .collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }
}
