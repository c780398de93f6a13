//! Data goes to stdout; progress, hook output and advice go to stderr. Neither ever fails a command.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anstream::ColorChoice;
use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{Cell, Color, Table};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::args::Global;
use super::{DONE, Exit};
use crate::sys::sync::locked;
use crate::{Context, Error, Event};

const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const DIM: Style = Style::new().dimmed();

#[derive(Serialize)]
pub struct Failure<'a> {
    pub error: &'a Error,
}

#[derive(Clone)]
pub struct Ui {
    pub json: bool,
    /// That of the terminal, if stdout is one.
    pub width: Option<usize>,
    quiet: bool,
    bar: Arc<Mutex<Option<ProgressBar>>>,
    reader_is_gone: Arc<AtomicBool>,
}

pub fn print_json(value: &impl Serialize) {
    if let Ok(json) = serde_json::to_string(value) {
        let _ = writeln!(io::stdout(), "{json}");
    }
}

impl Ui {
    pub fn new(global: &Global, cx: &Context) -> Self {
        match global.color {
            clap::ColorChoice::Auto => {}
            clap::ColorChoice::Always => ColorChoice::Always.write_global(),
            clap::ColorChoice::Never => ColorChoice::Never.write_global(),
        }
        let filter = cx
            .var("RAMET_LOG")
            .map(|filter| filter.to_string_lossy().into_owned())
            .or(global.verbose.then(|| "ramet=debug".into()));
        if let Some(filter) =
            filter.and_then(|filter| filter.parse::<tracing_subscriber::filter::Targets>().ok())
        {
            use tracing_subscriber::prelude::*;
            let layer = tracing_subscriber::fmt::layer()
                .with_writer(io::stderr)
                .with_timer(tracing_subscriber::fmt::time::uptime());
            tracing_subscriber::registry()
                .with(layer)
                .with(filter)
                .init();
        }
        Self {
            json: global.json,
            width: console::Term::stdout()
                .size_checked()
                .map(|(_, columns)| columns.into()),
            quiet: global.quiet,
            bar: Arc::default(),
            reader_is_gone: Arc::default(),
        }
    }

    pub fn event(&self, event: Event) {
        match event {
            Event::Progress { label, done, total } => self.progress(label, done, total),
            Event::Output { source, line } => {
                self.note(format_args!("{DIM}{source} │{DIM:#} {line}"))
            }
            Event::Note { message } => self.note(message),
            Event::Warning { message } => {
                self.say(format_args!("{YELLOW}warning:{YELLOW:#} {message}"))
            }
            Event::Recovered { .. } => {}
        }
    }

    fn progress(&self, label: String, done: u64, total: u64) {
        if self.quiet || !io::stderr().is_terminal() {
            return;
        }
        let mut slot = locked(&self.bar);
        let bar = slot.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(total)
                .with_style(style.progress_chars("━╸ "))
                .with_message(label)
        });
        bar.set_position(done.max(bar.position()));
        if done >= total
            && let Some(bar) = slot.take()
        {
            bar.finish_and_clear();
        }
    }

    /// Prints a line to stderr, even with `--quiet`.
    pub fn say(&self, text: impl Display) {
        let text = format!("{text}\n");
        let bar = locked(&self.bar).take();
        if let Some(bar) = bar {
            bar.finish_and_clear();
        }
        let _ = anstream::stderr().write_all(text.as_bytes());
    }

    pub fn note(&self, text: impl Display) {
        if !self.quiet {
            self.say(text);
        }
    }

    pub fn error(&self, error: &Error) {
        if self.json {
            print_json(&Failure { error });
        }
        self.explain(error);
    }

    pub fn explain(&self, error: &Error) {
        self.say(format_args!(
            "{RED}error:{RED:#} {}\n{DIM}hint:{DIM:#} {}",
            error.message, error.hint
        ));
    }

    /// Stdout, for data of any size.
    pub fn out(&self) -> impl Write {
        Out(&self.reader_is_gone)
    }

    /// Whether stdout's reader has closed the pipe, as `head` does. That is no failure.
    pub fn reader_is_gone(&self) -> bool {
        self.reader_is_gone.load(Ordering::Relaxed)
    }

    /// Prints the value with `--json`, and else the text, if there is any.
    pub fn result<T: Display>(&self, value: &impl Serialize, text: impl FnOnce() -> T) -> Exit {
        let text = if self.json {
            serde_json::to_string(value).map_err(io::Error::other)?
        } else {
            text().to_string()
        };
        if !text.is_empty() {
            self.out().write_all(format!("{text}\n").as_bytes())?;
        }
        DONE
    }

    /// For a command whose result is only news to a person.
    pub fn done(&self, value: &impl Serialize, news: impl Display) -> Exit {
        self.note(news);
        self.result(value, || "")
    }

    pub fn can_ask(&self) -> bool {
        !self.json && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Asks a yes-or-no question. Without a terminal, the answer is no.
    pub fn confirm(&self, explanation: &str, question: &str) -> bool {
        if !self.can_ask() {
            return false;
        }
        self.say(explanation);
        let prompt = dialoguer::Confirm::new()
            .with_prompt(question)
            .default(false);
        answer(prompt.interact_opt()).unwrap_or(false)
    }

    /// Columns with no borders. No cell is broken across lines.
    pub fn table(&self, header: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
        let mut table = Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table
            .set_header(
                header
                    .iter()
                    .map(|title| Cell::new(title).fg(Color::DarkGrey)),
            )
            .add_rows(rows);
        for column in table.column_iter_mut() {
            column.set_padding((0, 1));
        }
        match anstream::AutoStream::choice(&io::stdout()) {
            ColorChoice::Never => table.force_no_tty(),
            _ => table.enforce_styling(),
        };
        table.trim_fmt()
    }
}

/// The user's answer to a prompt. `None` if the prompt was left, as by Ctrl-C.
pub fn answer<T>(answer: dialoguer::Result<Option<T>>) -> Option<T> {
    if answer.is_err() {
        // An interrupted prompt leaves the cursor hidden.
        let _ = console::Term::stderr().show_cursor();
    }
    answer.ok().flatten()
}

struct Out<'a>(&'a AtomicBool);

impl Write for Out<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = io::stdout()
            .write(bytes)
            .and_then(|length| io::stdout().flush().map(|()| length));
        written.inspect_err(|error| {
            self.0
                .store(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
