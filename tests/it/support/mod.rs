//! A sandbox with its own home, state and project, in which tests run shell lines as a user would.

pub mod containers;
pub mod servers;
mod shell;
pub mod terminal;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const REPO: &str = env!("CARGO_MANIFEST_DIR");
pub const RAMET: &str = env!("CARGO_BIN_EXE_ramet");

pub struct Sandbox {
    pub root: PathBuf,
    /// Where commands start. They know it as `$P`, and its folder of worktrees as `$W`.
    pub project: PathBuf,
    pub env: BTreeMap<String, String>,
    /// A process whose network the commands use in place of the machine's.
    network_of: Option<u32>,
    _temp: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The line of the script that failed.
    pub failed_step: Option<String>,
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit code {}", self.code)?;
        if let Some(step) = &self.failed_step {
            write!(f, " at `{step}`")?;
        }
        write!(f, "\n{}\n{}", self.stdout, self.stderr)
    }
}

#[expect(
    clippy::disallowed_methods,
    reason = "the sandbox's variables start from a few real ones"
)]
pub fn real_var(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Sandbox {
    /// An empty project folder under no version control.
    pub fn plain() -> Self {
        let temp = tempfile::Builder::new()
            .prefix("ramet-test-")
            .tempdir()
            .unwrap();
        let root = temp.path().canonicalize().unwrap();
        let project = root.join("app");
        let home = root.join("home");
        for dir in [&project, &home] {
            std::fs::create_dir(dir).unwrap();
        }
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        let env = [
            (
                "PATH",
                format!(
                    "{}:{}",
                    text(Path::new(RAMET).parent().unwrap()),
                    real_var("PATH").unwrap()
                ),
            ),
            ("HOME", text(&home)),
            ("ROOT", text(&root)),
            ("P", text(&project)),
            ("W", text(&root.join("app.worktrees"))),
            ("STATE", text(&home.join(".local/state/ramet"))),
            ("REPO", REPO.into()),
            ("USER", "tester".into()),
            ("LANG", "C.UTF-8".into()),
            ("HGUSER", "Tester <tester@example.com>".into()),
            ("JJ_USER", "Tester".into()),
            ("JJ_EMAIL", "tester@example.com".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            // A busy machine would make a create slow enough for an automatic spare.
            ("CI", "true".into()),
        ];
        let sandbox = Self {
            root,
            project,
            env: env.map(|(name, value)| (name.into(), value)).into(),
            network_of: None,
            _temp: temp,
        };
        sandbox.write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n");
        sandbox
    }

    /// A git project with one commit.
    pub fn git() -> Self {
        let sandbox = Self::plain();
        sandbox.sh("git init -q
            mkdir src
            echo one > a.txt
            echo two > src/b.txt
            printf '*.log\\n.env\\nnode_modules/\\nignored/\\n' > .gitignore
            git add .
            git commit -qm first");
        sandbox
    }

    /// The same, with a bare `origin` beside it.
    pub fn with_origin() -> Self {
        let sandbox = Self::git();
        sandbox.sh("git clone -q --bare . ../origin.git
            git remote add origin $ROOT/origin.git
            git fetch -q
            git remote set-head origin main
            rm .git/FETCH_HEAD");
        sandbox
    }

    /// Settings in the user's layer, which need no approval.
    pub fn settings(&self, toml: &str) -> &Self {
        self.write("../home/.config/ramet/settings.toml", toml);
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Writes each file, and commits those that are not ignored.
    pub fn commit(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            self.write(path, content);
        }
        self.sh("git add -A
            git commit -qm more --allow-empty");
    }

    /// A file of the worktree with this name.
    #[track_caller]
    pub fn read(&self, worktree: &str, path: &str) -> String {
        std::fs::read_to_string(self.root.join("app.worktrees").join(worktree).join(path)).unwrap()
    }

    /// The URL, port or file of a worktree's resource.
    #[track_caller]
    pub fn address(&self, worktree: &str, resource: &str) -> String {
        let status = self.json(&format!("ramet path {worktree} --json"));
        let mut resources = status["resources"].as_array().unwrap().iter();
        let found = resources.find(|found| found["name"] == resource).unwrap();
        found["address"].as_str().unwrap().into()
    }

    /// The number of a worktree's port or Redis, or the name of its database.
    #[track_caller]
    pub fn own(&self, worktree: &str, resource: &str) -> String {
        let address = self.address(worktree, resource);
        let location = address.split('?').next().unwrap();
        location.rsplit([':', '/']).next().unwrap().into()
    }

    pub fn script(&self, path: &str, body: &str) {
        self.write(path, format!("#!/bin/sh\nset -e\n{body}\n"));
        std::fs::set_permissions(
            self.project.join(path),
            std::fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }

    #[track_caller]
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        if let Some(process) = self.network_of {
            command = Command::new("nsenter");
            command.args(["--net", "--target", &process.to_string(), "bash"]);
        }
        command
            .args(["-c", &shell::prepare(script)])
            .current_dir(&self.project)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());
        command
    }

    pub fn context(&self) -> ramet::Context {
        ramet::Context::new(&self.project, self.env.clone())
    }

    /// Runs a script. Its code is that of the first step that failed, even if bash went on after that.
    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        use std::os::unix::process::ExitStatusExt;
        let failed_steps = tempfile::NamedTempFile::new().unwrap();
        let output = self
            .command(script)
            .env("FAILED_STEPS", failed_steps.path())
            .output()
            .unwrap();
        let failed = shell::FailedStep::read(failed_steps.path(), script);
        let code = match (&failed, output.status.code()) {
            (Some(step), _) => step.code,
            (None, Some(code)) => code,
            (None, None) => 128 + output.status.signal().unwrap(),
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        Ran {
            code,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            failed_step: failed.map(|step| step.text),
        }
    }

    /// Runs a script that must succeed, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = self.run(script);
        assert!(ran.code == 0, "{script}\n{ran}");
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.sh(script)).unwrap()
    }

    /// Runs a script that must end with `code`, having said `words` on stderr. Only its last step may fail.
    #[track_caller]
    pub fn says(&self, code: i32, words: &str, script: &str) -> Ran {
        let ran = self.run(script);
        assert!(
            ran.code == code && ran.stderr.contains(words),
            "{script}\nwanted {code} and {words:?}, got {ran}"
        );
        let last_step = script.lines().last().map(str::trim);
        assert!(
            ran.failed_step
                .as_deref()
                .is_none_or(|step| Some(step) == last_step),
            "{script}\nfailed too early: {ran}"
        );
        ran
    }

    /// Starts one command, whose pid the child then has.
    pub fn spawn(&self, command: &str) -> Running {
        Running(
            self.command(&format!("exec {command}"))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        eventually(condition, || self.run(condition).code == 0);
    }

    /// Every entry below a folder with its mode and content, less version control data.
    pub fn contents(&self, dir: &str) -> String {
        let skip = r"\( -name .git -o -name .hg -o -name .jj -o -name .svn -o -name .fslckout \) -prune -o";
        self.sh(&format!(
            "cd {dir}
            find . {skip} -printf '%p %y %m %l\\n' | sort
            find . {skip} -type f -exec cksum {{}} + | sort"
        ))
    }

    /// After a last `gc`, no folder, branch, registration, ref, record or other file is left.
    #[track_caller]
    pub fn assert_no_debris(&self) {
        let left = "ramet gc --empty-trash >&2
            find $W $P/.ramet/worktrees -mindepth 1 ! -name .ramet-trees ! -name 'spares-*' 2>/dev/null || true
            if [ -d .git ]; then
                find .git/worktrees .git/ramet -mindepth 1 ! -name 'spares-*' ! -name reserve 2>/dev/null || true
                git for-each-ref 'refs/heads/worktree-*' 'refs/heads/worktree-*/**' refs/ramet
                git fsck --no-dangling --no-progress 2>&1 | grep -v ^notice || true
            fi
            [ ! -d $STATE ] || find $STATE ! -type d ! -path '*/stamps/*' ! -name project.json ! -name approvals.json ! -name proofs ! -name reserve";
        // A background job may still hold a lock for a moment.
        let mut found = String::new();
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(5) {
            found = self.sh(left);
            if found.is_empty() {
                return;
            }
        }
        panic!("debris:\n{found}");
    }

    /// Whether a process whose command line has `marker` is running.
    pub fn is_running(&self, marker: &str) -> bool {
        let (first, rest) = marker.split_at(1);
        self.run(&format!("pgrep -f '[{first}]{rest}'")).code == 0
    }
}

/// Killed when the test ends, however it does.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill")
                .args(["-s", name, &self.0.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn wait(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The limit only keeps a failure from hanging; nothing is timed.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "never happened: {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A long sleep that no other test's is mistaken for.
pub fn unique_sleep() -> String {
    format!("sleep 300.{}", fastrand::u32(100_000..1_000_000))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn python() -> String {
    real_var("RAMET_TEST_PYTHON")
        .expect("run the tests with scripts/test, which installs their Python packages")
}

pub fn node_modules() -> String {
    real_var("RAMET_TEST_NODE_MODULES")
        .expect("run the tests with scripts/test, which installs their npm packages")
}

pub const GIT_HOOKS: &str = "[hooks]\nWorktreeCreate = '$REPO/hooks/git-create.sh'\nWorktreeRemove = '$REPO/hooks/git-remove.sh'\n";
pub const FOLDER_HOOKS: &str = "[hooks]\nWorktreeCreate = 'echo \"$RAMET_PATH\"; mkdir -p \"$RAMET_PATH\"; echo made > \"$RAMET_PATH/a.txt\"'\nWorktreeRemove = 'echo \"$RAMET_NAME\" >> $ROOT/removed; rm -rf \"$RAMET_PATH\"'\n";
