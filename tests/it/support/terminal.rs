//! A real terminal, by a tmux server of the test's own.

use super::{Sandbox, eventually};

pub struct Terminal<'a>(&'a Sandbox);

impl<'a> Terminal<'a> {
    pub fn open(sandbox: &'a Sandbox, shell: &str) -> Self {
        let terminal = Self(sandbox);
        terminal.tmux(&format!(
            "-f /dev/null new-session -d -x 150 -y 100 {shell}"
        ));
        terminal
    }

    pub fn bash(sandbox: &'a Sandbox) -> Self {
        Self::open(sandbox, "bash --norc")
    }

    pub fn tmux(&self, args: &str) -> String {
        self.0.sh(&format!("tmux -u -S $ROOT/tmux {args}"))
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.tmux(&format!("send-keys -l {}", shell_words::quote(line)));
        self.press("Enter")
    }

    pub fn press(&self, keys: &str) -> &Self {
        self.tmux(&format!("send-keys {keys}"));
        self
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        let mut screen = String::new();
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually(text, || {
                screen = self.tmux("capture-pane -p -J");
                screen.contains(text)
            });
        }));
        assert!(
            waited.is_ok(),
            "the screen never showed {text:?}:\n{screen}"
        );
        self
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.run("tmux -S $ROOT/tmux kill-server");
    }
}
