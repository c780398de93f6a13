//! Turns a settings file into its types, or into an error that points at the mistake.

use std::path::Path;

use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, ScannerOptions};
use serde::de::DeserializeOwned;

use crate::text::{nearest, regex};
use crate::{Error, Result, err};

const NESTING_LIMIT: usize = 128;

pub fn parse<T: DeserializeOwned + Default>(path: &Path, text: &str) -> Result<T> {
    if path
        .extension()
        .is_some_and(|extension| extension == "toml")
    {
        // A multi-line string would keep the file's line ends, and `sh` takes `\r` for part of a word.
        let text = text.replace("\r\n", "\n");
        return toml::from_str(&text).map_err(|error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            mistake(path, before.matches('\n').count() + 1, error.message())
        });
    }
    check_nesting(path, text)?;
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    match jsonc_parser::parse_to_serde_value::<Option<T>>(text, &options) {
        Ok(parsed) => Ok(parsed.unwrap_or_default()),
        Err(error) => Err(mistake(
            path,
            error.line_display(),
            &error.kind().to_string(),
        )),
    }
}

fn check_nesting(path: &Path, text: &str) -> Result<()> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut depth = 0_usize;
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > NESTING_LIMIT {
            let file = path.display();
            return Err(err!(
                LimitExceeded,
                "{file} nests deeper than the limit of {NESTING_LIMIT} levels"
            )
            .hint("Flatten the file."));
        }
    }
    Ok(())
}

fn mistake(path: &Path, line: usize, message: &str) -> Error {
    let place = format!("{}:{line}", path.display());
    // serde words it as: unknown field `x`, expected one of `a`, `b`
    let quoted: Vec<&str> = regex("`[^`]*`")
        .find_iter(message)
        .map(|word| word.as_str().trim_matches('`'))
        .collect();
    match quoted.split_first() {
        Some((key, valid)) if message.starts_with("unknown field") => {
            let near = nearest(key, valid.iter().copied()).unwrap_or_default();
            err!(
                InvalidSettings,
                "{place}: unknown key `{key}`; the nearest valid key is `{near}`"
            )
            .hint(format!("The keys here are: {}.", valid.join(", ")))
        }
        _ if message.contains("recursion") => err!(
            LimitExceeded,
            "{place}: it nests deeper than TOML's limit of 80 levels"
        )
        .hint("Flatten the file."),
        _ => err!(InvalidSettings, "{place}: {}", message.trim()),
    }
}
