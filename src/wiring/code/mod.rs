//! Databases and ports that stand in a framework's configuration, such as `config/database.yml`,
//! `settings.py` or `vite.config.ts`, and the change that lets a variable take their place.

mod databases;
mod expression;
mod language;
mod outline;
mod servers;
mod vite;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub use language::{Language, lies_aside};
use outline::{Entry, Outline};

use super::dotenv::Environment;
use super::files::folder_of;
use super::framework;
use super::reference::{Reference, Scope, Spelling, references};
use super::thing::Thing;
use crate::Vars;
use crate::sys::fs::{self, USER_FILE_LIMIT};

/// The variable that Rails prefers to `config/database.yml`, in every environment.
pub const RAILS_URL: &str = "DATABASE_URL";
pub const RAILS_DATABASES: &str = "config/database.yml";

/// One configuration file.
#[derive(Clone, Debug)]
pub struct Config {
    /// Relative to the checkout.
    pub path: PathBuf,
    pub text: String,
    pub language: Language,
    /// The variables of dotenv files do not reach it. Only exported ones do.
    pub needs_exports: bool,
}

/// One place in a configuration file that names a thing.
#[derive(Clone, Debug)]
pub struct Mention {
    /// Counted from 1.
    pub line: usize,
    /// The literal, or the value of the variable that takes its place.
    pub value: String,
    /// Within `value`.
    pub reference: Reference,
    pub written: Written,
    /// The variable that the code prefers to the literal.
    pub variable: Option<String>,
    /// A variable with a whole URL that the framework prefers to both.
    pub url_variable: Option<String>,
    pub environment: Environment,
    /// The application listens on this port.
    pub listens: bool,
    /// A database's URL as settings may hold it, with `${NAME}` for what comes from a variable.
    pub template: Option<String>,
}

impl Mention {
    /// The variable with a whole URL that takes the literal's place whenever it is set. Rails applies
    /// `DATABASE_URL` only to the current environment, and some tasks in development empty the test database.
    pub fn outranking_url_variable(&self) -> Option<&String> {
        let is_bypassed = self.environment == Environment::Test
            && self.url_variable.as_deref() == Some(RAILS_URL);
        if is_bypassed {
            None
        } else {
            self.url_variable.as_ref()
        }
    }

    /// A name for the variable that could take the literal's place, given the resource that stands for it.
    pub fn suggested_variable(&self, resource: &str) -> String {
        let part = match self.reference.spelling {
            Spelling::Split(_) => "NAME",
            _ if self.reference.range == (0..self.value.len())
                && self.reference.spelling == Spelling::Number =>
            {
                "PORT"
            }
            _ => "URL",
        };
        format!("{}_{part}", resource.to_ascii_uppercase().replace('-', "_"))
    }
}

/// How a mention stands in its file.
#[derive(Clone, Debug, PartialEq)]
pub enum Written {
    Literal(Range<usize>),
    /// It is a server's default, and an option for the port could be added here.
    Default(usize),
    /// Only the variable's name stands there.
    Variable,
}

impl Config {
    /// `None` for a file that is absent, too large for configuration, or no text.
    pub fn read(root: &Path, path: &Path) -> Option<Self> {
        let bytes = fs::read_up_to(&root.join(path), USER_FILE_LIMIT + 1).ok()??;
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| text.len() as u64 <= USER_FILE_LIMIT)?;
        let language = Language::of(path).unwrap_or(Language::Plain);
        let mut config = Self {
            path: path.into(),
            text,
            language,
            needs_exports: false,
        };
        config.needs_exports = match language {
            Language::PackageJson => true,
            Language::JavaScript => {
                config.is_vites()
                    && !config.text.contains("loadEnv")
                    && !config.text.contains("dotenv")
            }
            Language::Ruby | Language::RailsYaml => {
                !framework::has_dotenv_gem(&root.join(config.app_folder()))
            }
            _ => false,
        };
        Some(config)
    }

    /// The folder of the application that it configures, which has that application's dotenv files.
    pub fn app_folder(&self) -> &Path {
        let folder = folder_of(&self.path);
        let is_for_configuration =
            |dir: &&Path| ["config", "prisma"].iter().any(|name| dir.ends_with(name));
        let own = folder.ancestors().find(is_for_configuration);
        match (own, self.language) {
            (Some(dir), _) => folder_of(dir),
            (None, Language::Python) if folder.ends_with("settings") => {
                folder_of(folder_of(folder))
            }
            (None, Language::Python) => folder_of(folder),
            (None, _) => folder,
        }
    }

    /// The ignored files from which it gets variables, where a file at the top may not do.
    pub fn own_dotenv_files(&self) -> Vec<PathBuf> {
        let names: &[&str] = if self.calls_load_env() {
            &[".env.local"]
        } else if self.is_rails_databases() && !self.needs_exports {
            // Tasks such as `db:test:prepare` read the test section with the files for development.
            &[".env.development.local", ".env.test.local"]
        } else {
            &[]
        };
        names
            .iter()
            .map(|name| self.app_folder().join(name))
            .collect()
    }

    pub fn is_rails_databases(&self) -> bool {
        self.path.ends_with(RAILS_DATABASES)
    }

    /// Whether Rails would use an exported `DATABASE_URL` for its tests too. They empty their database.
    pub fn lets_url_reach_tests(&self) -> bool {
        let outline = self.outline();
        let is_tests_url = |entry: &Entry| {
            entry.key == "url"
                && outline.ancestors(entry).any(|block| block.key == "test")
                && !outline.value_of(entry).contains(&format!("{RAILS_URL:?}"))
                && !outline.value_of(entry).contains(&format!("'{RAILS_URL}'"))
        };
        self.is_rails_databases() && !outline.entries.iter().any(is_tests_url)
    }

    /// What it names for development and for tests. `vars` gives an environment's variables.
    pub fn mentions(&self, project: &Path, vars: &dyn Fn(&Environment) -> Vars) -> Vec<Mention> {
        let environment = self.environment_by_name();
        if environment == Environment::Deployed {
            return Vec::new();
        }
        let reader = Reader {
            config: self,
            outline: self.outline(),
            environment,
            project,
            vars,
        };
        let mut mentions = databases::find(&reader);
        mentions.extend(servers::find(&reader));
        mentions.extend(reader.urls());
        mentions.retain(|mention| mention.environment != Environment::Deployed);
        mentions.sort_by_key(|mention| mention.line);
        mentions
    }

    /// The line of a mention as it would be if it read `variable`. `None` if this kind of file cannot.
    pub fn line_reading(&self, mention: &Mention, variable: &str) -> Option<String> {
        let mut code = self.language.read_variable(variable, &mention.value)?;
        if self.can_load_env() {
            code = code.replacen("process.env.", vite::READ_VARIABLE, 1);
        }
        let (range, code) = match &mention.written {
            Written::Default(at) => (*at..*at, format!(" --port {code}")),
            Written::Literal(range) if mention.variable.is_none() => {
                (self.with_quotes(range), code)
            }
            Written::Literal(_) | Written::Variable => return None,
        };
        let start = self.text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        let rest = self.text[range.end..].lines().next().unwrap_or_default();
        let line = [&self.text[start..range.start], &code, rest].concat();
        let lacks_import = self.language == Language::Python
            && !self.text.lines().any(|line| line.trim() == "import os");
        let remark = if lacks_import {
            "  # and `import os` at the top"
        } else {
            ""
        };
        Some(format!("{}{remark}", line.trim()))
    }

    fn with_quotes(&self, range: &Range<usize>) -> Range<usize> {
        let is_quoted = self.text[..range.start].ends_with(QUOTES)
            && self.text[range.end..].starts_with(QUOTES);
        match is_quoted && self.language != Language::PackageJson {
            true => range.start - 1..range.end + 1,
            false => range.clone(),
        }
    }

    fn outline(&self) -> Outline<'_> {
        match self.language {
            Language::RailsYaml | Language::Elixir | Language::Spring => {
                Outline::by_indentation(&self.text)
            }
            language if language.has_braces() => Outline::by_braces(&self.text),
            _ => Outline::by_indentation(""),
        }
    }

    fn environment_by_name(&self) -> Environment {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut words = name.split(['.', '-', '_']);
        match self.language {
            Language::PhpUnit => Environment::Test,
            _ => words
                .find_map(Environment::named)
                .unwrap_or(Environment::All),
        }
    }
}

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// A configuration file while its mentions are being found.
struct Reader<'a> {
    config: &'a Config,
    outline: Outline<'a>,
    /// By the file's name.
    environment: Environment,
    project: &'a Path,
    vars: &'a dyn Fn(&Environment) -> Vars,
}

impl Reader<'_> {
    fn scope<'a>(&'a self, vars: &'a Vars) -> Scope<'a> {
        Scope {
            vars,
            project: self.project,
            folder: self.config.app_folder(),
            checkouts: &[],
        }
    }

    /// The environment of the section that a place in the file lies in, or else of the file.
    fn environment_at(&self, at: usize) -> Environment {
        let entries = &self.outline.entries;
        let before = entries.partition_point(|entry| entry.value.start <= at);
        let in_section = before.checked_sub(1).and_then(|last| {
            self.outline
                .ancestors(&entries[last])
                .find_map(|block| Environment::named(block.key))
        });
        in_section.unwrap_or_else(|| self.environment.clone())
    }

    /// A mention that is no more than its literal at `at`.
    fn mention(&self, at: usize, value: &str, reference: Reference, written: Written) -> Mention {
        Mention {
            line: self.config.text[..at].matches('\n').count() + 1,
            value: value.into(),
            reference,
            written,
            variable: None,
            url_variable: None,
            environment: self.environment_at(at),
            listens: false,
            template: None,
        }
    }

    /// The URLs and origins in all lines that are no comments.
    fn urls(&self) -> Vec<Mention> {
        let text = &self.config.text;
        let no_vars = Vars::new();
        let scope = self.scope(&no_vars);
        let mut mentions = Vec::new();
        for literal in self.words_with_a_colon() {
            let value = &text[literal.clone()];
            let is_wanted = |reference: &Reference| match &reference.thing {
                // The name may be put together at run time.
                Thing::Database { name, .. } => !name.contains(['{', '$', '%', '<']),
                _ => matches!(reference.spelling, Spelling::Url | Spelling::Number),
            };
            for reference in references("", value, &scope).into_iter().filter(is_wanted) {
                let written = Written::Literal(literal.clone());
                mentions.push(Mention {
                    variable: variable_before(&text[..literal.start]),
                    ..self.mention(literal.start, value, reference, written)
                });
            }
        }
        mentions
    }

    /// Where the words stand that could be URLs.
    fn words_with_a_colon(&self) -> Vec<Range<usize>> {
        let language = self.config.language;
        let is_separator = |c: char| c.is_whitespace() || QUOTES.contains(&c) || "<>".contains(c);
        let mut words = Vec::new();
        for (line_start, line) in outline::lines(&self.config.text) {
            let mut start = 0;
            for word in line.split(is_separator) {
                if ["#", "//", "/*", "*", ";", "!--"]
                    .iter()
                    .any(|mark| word.starts_with(mark))
                    && !line[..start].ends_with(QUOTES)
                {
                    break;
                }
                let is_quoted = line[..start].ends_with(QUOTES);
                let has_a_colon = word.trim_end_matches(':').contains(':');
                if has_a_colon && (is_quoted || !language.quotes_all_text()) {
                    let inner = without_key(word);
                    words.push(line_start + start + inner.start..line_start + start + inner.end);
                }
                start += word.len();
                start += line[start..].chars().next().map_or(0, char::len_utf8);
            }
        }
        words
    }
}

/// The URL in `key=URL`, `${NAME:URL}` and `${NAME:-URL}`.
fn without_key(word: &str) -> Range<usize> {
    let before_colon = word.split(':').next().unwrap_or_default();
    if before_colon.contains("${") && word.ends_with('}') {
        let default = word[before_colon.len() + 1..].trim_start_matches('-');
        return word.len() - default.len()..word.len() - 1;
    }
    let is_keywords = word.contains(';');
    match before_colon.rfind('=') {
        Some(at) if !is_keywords => at + 1..word.len(),
        _ => 0..word.len(),
    }
}

/// The variable whose default follows `code`: one that is read in the same statement.
fn variable_before(code: &str) -> Option<String> {
    let (earlier, line) = code.rsplit_once('\n').unwrap_or(("", code));
    let start_of_line = line.trim_matches(|c: char| c.is_whitespace() || QUOTES.contains(&c));
    let continues = ["", "default=", "||", "??"].contains(&start_of_line);
    let statement = match continues {
        true => {
            let two_lines_back = earlier.rmatch_indices('\n').nth(1);
            &code[two_lines_back.map_or(0, |(at, _)| at)..]
        }
        false => line,
    };
    let (variable, end) = expression::last_variable(statement)?;
    // Another string in between would be that variable's default.
    let quotes_between = statement[end..].matches(QUOTES).count();
    (quotes_between <= 2).then(|| variable.into())
}
