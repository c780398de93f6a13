//! Runs contenders in turns, and reports their medians as ratios within the run.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Background work of any contender ends before the next is timed.
pub const SETTLE: &str =
    "while pgrep -f '[r]amet background|^(sh -c .*)?[r]m -rf' >/dev/null; do sleep 0.02; done";

pub struct Lab {
    /// Commands know it as `$B`.
    pub root: PathBuf,
    /// Where commands run.
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Each result that is several times faster than its first rival, for the chart.
    bars: Vec<(String, f64)>,
}

pub struct Contender<'a> {
    name: &'a str,
    before: String,
    timed: Timed<'a>,
    after: String,
}

enum Timed<'a> {
    /// Commands joined by ` && `, each started directly: a shell's start would drown the short ones.
    Commands(String),
    Call(Box<dyn FnMut() + 'a>),
}

pub fn run(name: &str, commands: impl Into<String>) -> Contender<'_> {
    Contender {
        name,
        before: String::new(),
        timed: Timed::Commands(commands.into()),
        after: String::new(),
    }
}

pub fn call<'a>(name: &'a str, call: impl FnMut() + 'a) -> Contender<'a> {
    Contender {
        timed: Timed::Call(Box::new(call)),
        ..run(name, "")
    }
}

impl Contender<'_> {
    pub fn before(self, script: impl Into<String>) -> Self {
        Self {
            before: script.into(),
            ..self
        }
    }

    pub fn after(self, script: impl Into<String>) -> Self {
        Self {
            after: script.into(),
            ..self
        }
    }
}

impl Lab {
    #[expect(
        clippy::disallowed_methods,
        reason = "the benchmark's variables start from two real ones"
    )]
    pub fn open() -> Self {
        let root = PathBuf::from(
            std::env::var("RAMET_BENCH").expect("run the benchmark with scripts/bench"),
        );
        let bench = root.display();
        let program = Path::new(env!("CARGO_BIN_EXE_ramet"))
            .parent()
            .unwrap()
            .display();
        let env = [
            ("B", bench.to_string()),
            ("HOME", format!("{bench}/work/home")),
            (
                "PATH",
                format!(
                    "{program}:{bench}/peers/bin:{}",
                    std::env::var("PATH").unwrap()
                ),
            ),
            ("USER", "bench".into()),
            ("LANG", "C.UTF-8".into()),
            ("GIT_CEILING_DIRECTORIES", bench.to_string()),
        ];
        let lab = Self {
            dir: root.clone(),
            root,
            env: env.map(|(name, value)| (name.into(), value)).into(),
            bars: Vec::new(),
        };
        lab.sh("rm -rf work; mkdir -p $HOME/.config/ramet; git config --global user.name bench; git config --global user.email bench@example.com; git config --global gc.auto 0");
        println!(
            "| Work | ramet | Others, and their time over ramet's | Target |\n|---|---|---|---|"
        );
        lab
    }

    /// Goes to a new project, which `script` fills.
    pub fn project(&mut self, name: &str, script: &str) {
        self.dir = self.root.join("work").join(name);
        std::fs::create_dir_all(&self.dir).unwrap();
        self.settings("");
        self.sh(script);
    }

    pub fn clone_of(&mut self, tree: &str, name: &str) {
        self.project(
            name,
            &format!(
                "git clone -q $B/sources/{tree} .; git remote remove origin; sleep 1; git status -s"
            ),
        );
    }

    /// Spares are made only where a case asks for one.
    pub fn settings(&self, toml: &str) {
        let toml = if toml.contains("spares") {
            toml.into()
        } else {
            format!("worktree.spares = 0\n{toml}")
        };
        std::fs::write(
            self.root.join("work/home/.config/ramet/settings.toml"),
            toml,
        )
        .unwrap();
    }

    pub fn context(&self) -> ramet::Context {
        ramet::Context::new(&self.dir, self.env.clone())
    }

    pub fn command(&self, line: &str) -> Command {
        let (line, input) = line
            .split_once(" < ")
            .map_or((line, Stdio::null()), |(line, file)| {
                (
                    line,
                    std::fs::File::open(self.dir.join(file)).unwrap().into(),
                )
            });
        let words = shell_words::split(line).unwrap();
        let mut command =
            Command::new(which::which_in(&words[0], Some(&self.env["PATH"]), &self.dir).unwrap());
        command
            .args(&words[1..])
            .current_dir(&self.dir)
            .env_clear()
            .envs(&self.env)
            .stdin(input);
        command
    }

    pub fn sh(&self, script: &str) -> String {
        let output = self.command("bash -e -c").arg(script).output().unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    pub fn settle(&self) {
        self.sh(SETTLE);
    }

    /// The most memory that a command, or any one of its children, has taken.
    pub fn peak_megabytes(&self, command: &str) -> String {
        let measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); print(resource.getrusage(-1).ru_maxrss // 1024)";
        self.sh(&format!("python3 -c '{measure}' {command}"))
    }

    /// The first contender is ramet.
    pub fn compare(
        &mut self,
        work: &str,
        target: &str,
        rounds: usize,
        mut contenders: Vec<Contender>,
    ) {
        let mut times = vec![Vec::new(); contenders.len()];
        for round in 0..rounds {
            for turn in 0..contenders.len() {
                let at = (round + turn) % contenders.len();
                times[at].push(self.time(&mut contenders[at]));
            }
        }
        times.iter_mut().for_each(|times| times.sort());
        let medians: Vec<f64> = times
            .iter()
            .map(|times| times[times.len() / 2].as_secs_f64() * 1000.0)
            .collect();
        let others = contenders
            .iter()
            .zip(&medians)
            .skip(1)
            .map(|(other, time)| {
                format!(
                    "{} {} ms, **{}×**",
                    other.name,
                    figure(*time),
                    figure(time / medians[0])
                )
            });
        self.report(
            work,
            &format!("{} ms", figure(medians[0])),
            &others.collect::<Vec<_>>().join("; "),
            target,
        );
        self.bars.extend(
            (medians[1] / medians[0] >= 1.5 && contenders[1].name == "git")
                .then(|| (work.into(), medians[1] / medians[0])),
        );
    }

    pub fn report(&self, work: &str, ramet: &str, others: &str, target: &str) {
        println!("| {work} | {ramet} | {others} | {target} |");
    }

    fn time(&self, contender: &mut Contender) -> Duration {
        if !contender.before.is_empty() {
            self.sh(&contender.before);
        }
        let mut commands: Vec<Command> = match &contender.timed {
            Timed::Commands(line) => line
                .split(" && ")
                .map(|command| self.command(command))
                .collect(),
            Timed::Call(_) => Vec::new(),
        };
        let started = Instant::now();
        for command in &mut commands {
            assert!(
                command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .status()
                    .unwrap()
                    .success(),
                "{command:?}"
            );
        }
        if let Timed::Call(call) = &mut contender.timed {
            call();
        }
        let took = started.elapsed();
        if !contender.after.is_empty() {
            self.sh(&format!(
                "{SETTLE}\n{}\n{SETTLE}; sync -f .",
                contender.after
            ));
        }
        took
    }

    /// Bars on a logarithmic scale.
    pub fn write_chart(&self) {
        let height = 40 + 24 * self.bars.len();
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 860 {height}' font-family='sans-serif' font-size='13' fill='#1c241e'>\n\
             <rect width='860' height='{height}' fill='#fff'/>\n<text x='470' y='20' font-weight='bold'>Times faster than git (logarithmic)</text>\n"
        );
        for (at, (work, ratio)) in self.bars.iter().enumerate() {
            let y = 32 + 24 * at;
            let width = ratio.log10() * 110.0;
            let _ = writeln!(
                svg,
                "<text x='460' y='{0}' text-anchor='end'>{1}</text><rect x='470' y='{y}' width='{width:.0}' height='16' fill='#2f8a57'/><text x='{2:.0}' y='{0}'>{3}×</text>",
                y + 13,
                work.replace('`', ""),
                476.0 + width,
                figure(*ratio)
            );
        }
        std::fs::write(self.root.join("chart.svg"), svg + "</svg>\n").unwrap();
    }
}

pub fn figure(value: f64) -> String {
    format!(
        "{value:.*}",
        [20.0, 2.0].iter().filter(|limit| value < **limit).count()
    )
}
