//! A setting's value in code: a literal, a variable, or a variable with a literal as its default.

use std::ops::Range;

use crate::Vars;

#[derive(Debug, Default)]
pub struct Expression {
    pub variable: Option<String>,
    /// Where the literal stands in the file, without its quotes.
    pub literal: Option<Range<usize>>,
}

impl Expression {
    /// Reads `file[range]`. Anything that is computed has neither a variable nor a literal.
    pub fn parse(file: &str, range: Range<usize>, allows_bare_text: bool) -> Self {
        let code = &file[range.clone()];
        let shift = |offset: usize, inner: Range<usize>| {
            range.start + offset + inner.start..range.start + offset + inner.end
        };
        if let Some((variable, end)) = last_variable(code) {
            let after = end + usize::from(code[end..].starts_with(['"', '\'']));
            return Self {
                variable: Some(variable.into()),
                literal: first_literal(&code[after..]).map(|literal| shift(after, literal)),
            };
        }
        let is_alone = |literal: &Range<usize>| literal.start <= 1 && literal.end + 1 >= code.len();
        let is_bare_text =
            allows_bare_text && !code.is_empty() && !code.contains(['<', '$', '"', '\'']);
        let literal = match is_bare_text {
            true => Some(0..code.len()),
            false => first_literal(code).filter(is_alone),
        };
        Self {
            variable: None,
            literal: literal.map(|literal| shift(0, literal)),
        }
    }

    /// The variable's value if it is set, and else the literal.
    pub fn value(&self, file: &str, vars: &Vars) -> Option<String> {
        let literal = || Some(file[self.literal.clone()?].to_owned());
        let value = self.variable_value(vars).cloned().or_else(literal)?;
        Some(value).filter(|value| !value.is_empty())
    }

    pub fn variable_value<'a>(&self, vars: &'a Vars) -> Option<&'a String> {
        vars.get(self.variable.as_ref()?)
            .filter(|value| !value.is_empty())
    }
}

/// The last variable that this code reads, and where its name ends.
pub fn last_variable(code: &str) -> Option<(&str, usize)> {
    let is_in_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let mut end = code.len();
    while let Some(last) = code[..end].rfind(is_in_name) {
        let before = code[..=last].trim_end_matches(is_in_name);
        let name = &code[before.len()..=last];
        if name.starts_with(|c: char| c.is_ascii_uppercase()) && reads_a_variable(before) {
            return Some((name, last + 1));
        }
        end = before.len();
    }
    None
}

/// Whether code ends as `process.env.`, `ENV.fetch("`, `os.environ["` and `${` do.
fn reads_a_variable(code: &str) -> bool {
    if code.ends_with("env.") || code.ends_with(super::vite::READ_VARIABLE) || code.ends_with("${")
    {
        return true;
    }
    let call = code
        .strip_suffix(['"', '\''])
        .and_then(|rest| rest.trim_end().strip_suffix(['(', '[']));
    call.is_some_and(|call| {
        let before = call.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_.".contains(c));
        let callee = call[before.len()..].to_ascii_lowercase();
        callee.contains("env") || callee == "config"
    })
}

/// The first string without its quotes, or the first number.
fn first_literal(code: &str) -> Option<Range<usize>> {
    let start = code.find(|c: char| c.is_ascii_digit() || "\"'`".contains(c))?;
    let rest = &code[start..];
    if let Some(inside) = rest.strip_prefix(['"', '\'', '`']) {
        return Some(start + 1..start + 1 + inside.find(&rest[..1])?);
    }
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    Some(start..code.len() - after.len())
}
