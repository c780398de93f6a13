//! Small jobs on text that is shown to people or stored as a key.

use std::time::{Duration, SystemTime};

use regex_lite::Regex;

/// Hides the passwords in URLs and in `password=...` assignments.
pub fn mask_passwords(text: &str) -> String {
    thread_local! {
        // A database's password may have a bare `/`. In other URLs, that starts a path.
        static IN_URL: Regex =
            regex(r#"((?:postg|psql|mysql|maria|trilogy|redis)[\w+]*://[^\s/:]*:)[^\s?"]+@|(://[^\s/:]*:)[^\s/]+@"#);
        // A token often stands alone, in the place of the user's name.
        static TOKEN_IN_URL: Regex = regex(r"(https?://)[^\s/:@]+(:x-oauth-basic|:)?@");
        static ASSIGNED: Regex = regex(r#"(?i)((?:password|passwd|_pwd)=)(?:'[^']*'|"[^"]*"|[^\s&;]+)"#);
    }
    let mut text = text.to_owned();
    if text.contains("://") {
        text = TOKEN_IN_URL.with(|pattern| pattern.replace_all(&text, "$1***@").into_owned());
        text = IN_URL.with(|pattern| pattern.replace_all(&text, "$1$2***@").into_owned());
    }
    // Hooks print a lot, and looking for a word is far quicker than the pattern.
    if text.contains('=')
        && ["passw", "_pwd"]
            .iter()
            .any(|word| text.to_ascii_lowercase().contains(word))
    {
        text = ASSIGNED.with(|pattern| pattern.replace_all(&text, "$1***").into_owned());
    }
    text
}

/// Hides the passwords in a command that is up for approval. A word stays as it is if masking would
/// hide a character that a shell acts on.
pub fn mask_command(command: &str) -> String {
    let count_special = |text: &str| {
        text.matches(['$', '`', ';', '&', '|', '<', '>', '(', ')'])
            .count()
    };
    let mut shown = String::new();
    for word in command.split_inclusive(char::is_whitespace) {
        let masked = mask_passwords(word);
        if count_special(&masked) == count_special(word) {
            shown += &masked;
        } else {
            shown += word;
        }
    }
    shown
}

/// A variable's value as it may be shown.
pub fn mask_variable(name: &str, value: &str) -> String {
    if is_secret(name) {
        "***".into()
    } else {
        mask_passwords(value)
    }
}

/// Passwords for development that are no secret, and that a log has as plain words too.
const PLACEHOLDERS: [&str; 5] = ["postgres", "password", "secret", "example", "changeme"];

/// The values of secret variables, to hide wherever a command prints them.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn among<'a>(vars: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in vars {
            // A shorter one would be found in any text.
            if value.len() >= 6 && is_secret(name) && !PLACEHOLDERS.contains(&value.as_str()) {
                secrets.push(value.clone());
            } else if let Some((_, after_scheme)) = value.split_once("://")
                && let Some((credentials, _)) = after_scheme.rsplit_once('@')
                && let Some((_, password)) = credentials.split_once(':')
            {
                secrets.push(format!(":{password}@"));
            }
        }
        Self(secrets)
    }

    /// Adds those of `others`.
    pub fn and(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    /// One to a line. A password in a URL stands between its `:` and its `@`.
    pub fn to_lines(&self) -> String {
        self.0.join("\n")
    }

    /// Hides them, and whatever else looks like a password.
    pub fn mask(&self, text: &str) -> String {
        let mut text = mask_passwords(text);
        for secret in &self.0 {
            let is_in_url = secret.starts_with(':') && secret.ends_with('@');
            text = text.replace(secret, if is_in_url { ":***@" } else { "***" });
        }
        text
    }
}

pub fn is_secret(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    [
        "PASSWORD", "PASSWD", "_PASS", "_PWD", "SECRET", "TOKEN", "API_KEY",
    ]
    .iter()
    .any(|word| name.contains(word))
}

/// A file's name on one line, with nothing in it that a terminal would act on.
pub fn printable(name: &str) -> String {
    name.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_debug().to_string()
            } else {
                c.into()
            }
        })
        .collect()
}

/// The text without a terminal's escape sequences.
pub fn strip_colour(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

pub fn regex(pattern: &'static str) -> Regex {
    Regex::new(pattern).expect("patterns are constants that the tests run")
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A key without its letter case, `-` and `_`, in which its spellings differ.
pub fn fold_key(key: &str) -> String {
    key.to_lowercase().replace(['-', '_'], "")
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .min_by_key(|candidate| strsim::damerau_levenshtein(&word, &candidate.to_lowercase()))
}

/// `bytes` random bytes in hex.
pub fn random_hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    getrandom::fill(&mut buffer).expect("the system has a source of randomness");
    hex::encode(buffer)
}

/// A short, stable key for a file name. Not for anything that an attacker chooses.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes.as_ref()))
}

pub fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_wherever_they_stand() {
        assert_eq!(
            mask_passwords("at postgres://me:p@ss@db/app."),
            "at postgres://me:***@db/app."
        );
        assert_eq!(
            mask_passwords("mysql2://me:1/a+b@db/app?x=@"),
            "mysql2://me:***@db/app?x=@"
        );
        assert_eq!(mask_passwords("redis://:pw@h:1"), "redis://:***@h:1");
        assert_eq!(
            mask_passwords("x?password=pw&a=1 PGPASSWORD='a b'"),
            "x?password=***&a=1 PGPASSWORD=***"
        );
        assert_eq!(
            mask_passwords("http://localhost:3000/@me"),
            "http://localhost:3000/@me"
        );
    }

    #[test]
    fn colour_codes_go() {
        assert_eq!(strip_colour("\x1b[1;32m/a b\x1b(B\x1b[m"), "/a b");
    }
}
