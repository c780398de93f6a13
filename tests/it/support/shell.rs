//! The shell in which tests run their steps. No step can fail unnoticed: not in a pipe, and not in a `$(...)`.

use std::path::Path;

/// Runs before each script, on its first line so that line numbers stay right. Bash goes on after a
/// failure inside `$(...)`, so each failure is noted in the file `$FAILED_STEPS`.
const PRELUDE: &str = concat!(
    "set -eE -o pipefail; shopt -s inherit_errexit; ",
    r#"trap 'printf "%s %s\n" $? $LINENO >> "${FAILED_STEPS:-/dev/null}"' ERR; "#,
    r#"fails() { if "$@"; then return 1; fi; }; "#,
);

/// The script as bash gets it.
#[track_caller]
pub fn prepare(script: &str) -> String {
    assert!(
        !negates_a_command(script),
        "bash goes on after `! command`, whatever happens; write `fails command`:\n{script}"
    );
    format!("{PRELUDE}{script}")
}

/// Whether a `!` stands where a command begins. In `test ! -e x` and `if ! x`, it does not.
fn negates_a_command(script: &str) -> bool {
    script.match_indices("! ").any(|(at, _)| {
        let before = script[..at].trim_end_matches(' ');
        let begins_a_block = [" do", " then", " else", "&&", "||"]
            .iter()
            .any(|word| before.ends_with(word));
        before.is_empty() || before.ends_with([';', '\n', '{']) || begins_a_block
    })
}

/// A step that failed where the script did not expect that.
#[derive(Debug)]
pub struct FailedStep {
    pub code: i32,
    /// The line of the script.
    pub text: String,
}

impl FailedStep {
    /// The first one that a run of `script` has noted in this file.
    pub fn read(file: &Path, script: &str) -> Option<Self> {
        let noted = std::fs::read_to_string(file).unwrap();
        let (code, line) = noted.lines().next()?.split_once(' ')?;
        let text = script
            .lines()
            .nth(line.parse::<usize>().unwrap().saturating_sub(1));
        Some(Self {
            code: code.parse().unwrap(),
            text: text.unwrap_or_default().trim().into(),
        })
    }
}

#[test]
fn no_failure_is_hidden_and_each_names_its_step() {
    let s = super::Sandbox::plain();
    for step in [
        "cd $(sh -c 'exit 3')",
        "sh -c 'exit 3' | cat",
        "for i in $(sh -c 'exit 3'); do :; done",
    ] {
        let ran = s.run(&format!("true\n{step}\ntrue"));
        assert_eq!(ran.code, 3, "{step}");
        assert_eq!(ran.failed_step.unwrap(), step);
    }
    assert_eq!(s.run("fails true\ntrue").code, 1);
    assert_eq!(s.run("fails false\nfalse || true").code, 0);
}

#[test]
fn a_negated_command_is_refused() {
    for script in [
        "! a",
        "a; ! b",
        "a\n    ! b",
        "a && ! b",
        "if a; then ! b; fi",
    ] {
        assert!(negates_a_command(script), "{script}");
    }
    for script in [
        "test ! -e a -a ! -e b",
        "if ! a; then b; fi",
        "find . ! -name a",
    ] {
        assert!(!negates_a_command(script), "{script}");
    }
}
