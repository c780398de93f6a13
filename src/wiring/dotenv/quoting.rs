//! Writes a value so that the loader of its file reads it back.
//!
//! No spelling of `$` suits all loaders: those built on dotenv-expand expand it even inside single
//! quotes and need `\$`, which python-dotenv and plain dotenv keep as two characters.

/// The rules of a family of loaders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    /// A shell, as for `.envrc`.
    Script,
    /// Compose, and the dotenv libraries of Ruby, PHP and Rust. Also the best guess for an unknown loader.
    Common,
    /// python-dotenv.
    Python,
    /// Node's dotenv alone, and `node --env-file`.
    Node,
    /// dotenv with dotenv-expand, `@next/env` and Vite.
    ExpandingNode,
}

/// Whether a text means the same to every loader, with or without quotes.
pub fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "_./:@%+,=?-".contains(c))
}

impl Quoting {
    /// The spelling that all loaders agree on, if there is one.
    pub fn universal(value: &str) -> Option<String> {
        if is_plain(value) {
            return Some(value.into());
        }
        (!value.contains(['\'', '\\', '$', '\n', '\r'])).then(|| format!("'{value}'"))
    }

    /// `None` if these loaders have no way to spell the value.
    pub fn write(self, value: &str) -> Option<String> {
        Self::universal(value).or_else(|| match self {
            Self::Script => Some(shell_words::quote(value).into()),
            Self::Common => Some(for_most(value)),
            Self::Python => Some(for_python(value)),
            Self::Node => for_node(value),
            // No backslash can be kept before a dollar, and dotenv-expand 1000 runs `$(...)` even after one.
            Self::ExpandingNode if value.contains(r"\$") || value.contains("$(") => None,
            Self::ExpandingNode => for_node(&value.replace('$', r"\$")),
        })
    }

    /// A line that sets a variable, for the common loaders.
    #[cfg(feature = "cli")]
    pub fn line(name: &str, value: &str) -> String {
        let written = Self::universal(value).unwrap_or_else(|| for_most(value));
        format!("{name}={written}")
    }
}

fn for_most(value: &str) -> String {
    // Some people have a shell read the file, which would run what stands in backticks.
    if value.contains('`') && !value.contains(['\'', '\\', '\r']) {
        return format!("'{value}'");
    }
    let escaped = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('$', r"\$");
    format!("\"{escaped}\"")
}

/// Only `${` is special here, and has no escape. The default of a nameless variable gives the `$`.
fn for_python(value: &str) -> String {
    let escaped = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\r', r"\r")
        .replace("${", "${:-$}{");
    format!("\"{escaped}\"")
}

/// Node's dotenv has no escapes but `\n` and `\r` in double quotes, so a quote must be found that the
/// value does not hold.
fn for_node(value: &str) -> Option<String> {
    let suits = |quote: &char| {
        let is_unescaped = *quote == '"' && (value.contains(r"\n") || value.contains(r"\r"));
        let loses_return = *quote != '"' && value.contains('\r');
        !value.contains(*quote) && !is_unescaped && !loses_return
    };
    // A backslash at the end would take the closing quote into the value.
    let quote = ['\'', '"', '`'].into_iter().find(suits);
    if let Some(quote) = quote
        && !value.ends_with('\\')
    {
        return Some(format!("{quote}{}{quote}", value.replace('\r', r"\r")));
    }
    let needs_no_quotes = value == value.trim()
        && !value.contains(['#', '\n', '\r'])
        && !value.starts_with(['\'', '"', '`']);
    needs_no_quotes.then(|| value.into())
}
