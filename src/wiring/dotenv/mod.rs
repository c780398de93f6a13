//! One dotenv file or `.envrc`. An edit changes a value where it stands, and every other byte stays.

mod quoting;
mod role;
mod value;

use std::ops::Range;

use bstr::ByteSlice;
pub use quoting::Quoting;
pub use role::{Environment, Role};
pub use value::Value;

use crate::text::is_variable_name;

const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Debug)]
pub struct Dotenv {
    bytes: Vec<u8>,
    /// A shell reads it, so an unquoted value ends at the first space.
    is_script: bool,
    assignments: Vec<Assignment>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    /// Counted from 1.
    pub line: usize,
    /// Where the value stands in the file, with its quotes.
    pub written: Range<usize>,
}

/// Bytes of a file, and what takes their place.
pub type Splice = (Range<usize>, Vec<u8>);

impl Dotenv {
    /// Lines that are no assignments are passed over. UTF-16 becomes UTF-8.
    pub fn parse(bytes: Vec<u8>, is_script: bool) -> Self {
        let bytes = match encoding_rs::Encoding::for_bom(&bytes) {
            Some((encoding, _)) if encoding != encoding_rs::UTF_8 => {
                encoding.decode(&bytes).0.into_owned().into()
            }
            _ => bytes,
        };
        Self {
            assignments: assignments(&bytes, is_script),
            bytes,
            is_script,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn assignments(&self) -> &[Assignment] {
        &self.assignments
    }

    /// The value of each assignment, in order. `outer` gives the variables that earlier lines do not set.
    pub fn values(&self, outer: &dyn Fn(&str) -> Option<String>) -> Vec<Value> {
        let mut values: Vec<Value> = Vec::new();
        let mut latest = rustc_hash::FxHashMap::<&str, usize>::default();
        for assignment in &self.assignments {
            let lookup = |name: &str| match latest.get(name) {
                Some(earlier) => Some(values[*earlier].text.clone()),
                None => outer(name),
            };
            let value = Value::read(&self.bytes, assignment.written.clone(), &lookup);
            latest.insert(&assignment.name, values.len());
            values.push(value);
        }
        values
    }

    /// Makes all the changes at once. Of two that overlap, the later one is left out.
    pub fn splice(&mut self, mut splices: Vec<Splice>) {
        splices.sort_by_key(|(range, _)| range.start);
        let mut bytes = Vec::with_capacity(self.bytes.len());
        let mut copied = 0;
        for (range, new) in splices {
            if range.start >= copied {
                bytes.extend(&self.bytes[copied..range.start]);
                bytes.extend(new);
                copied = range.end;
            }
        }
        bytes.extend(&self.bytes[copied..]);
        *self = Self::parse(bytes, self.is_script);
    }

    /// Gives a variable a value that is quoted already: on each line that sets it, or on a new last one.
    pub fn set(&mut self, name: &str, written: &str) {
        let lines = self
            .assignments
            .iter()
            .filter(|assignment| assignment.name == name);
        let mut splices: Vec<Splice> = lines
            .map(|assignment| (assignment.written.clone(), written.into()))
            .collect();
        if splices.is_empty() {
            let end = self.bytes.len();
            splices.push((end..end, self.new_line(name, written).into()));
        }
        self.splice(splices);
    }

    fn new_line(&self, name: &str, written: &str) -> String {
        let newline = if self.bytes.contains_str("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let body = self.bytes.strip_prefix(BOM).unwrap_or(&self.bytes);
        let is_open = !body.is_empty() && !body.ends_with(b"\n");
        let opening = if is_open { newline } else { "" };
        let export = if self.is_script { "export " } else { "" };
        format!("{opening}{export}{name}={written}{newline}")
    }
}

fn assignments(bytes: &[u8], is_script: bool) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut at = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
    let mut line = 1;
    while at < bytes.len() {
        let line_start = at;
        while let Some((name, written)) = assignment_at(bytes, at, is_script) {
            at = written.end;
            found.push(Assignment {
                name,
                line,
                written,
            });
            // Only a script sets several variables on one line.
            if !is_script {
                break;
            }
        }
        at = end_of_line(bytes, at);
        at += if bytes[at..].starts_with(b"\r\n") {
            2
        } else {
            1
        };
        line += bytes[line_start..at.min(bytes.len())].lines().count();
    }
    found
}

fn end_of_line(bytes: &[u8], from: usize) -> usize {
    bytes[from..]
        .find_byteset(b"\r\n")
        .map_or(bytes.len(), |at| from + at)
}

/// The name that is assigned from `start` on, and where its value stands.
fn assignment_at(bytes: &[u8], start: usize, is_script: bool) -> Option<(String, Range<usize>)> {
    let line_end = end_of_line(bytes, start);
    let equals = start + bytes[start..line_end].find_byte(b'=')?;
    let words = bytes[start..equals]
        .to_str()
        .ok()?
        .trim_start_matches(';')
        .trim();
    let name = words
        .strip_prefix("export")
        .filter(|rest| rest.starts_with([' ', '\t']))
        .unwrap_or(words)
        .trim_start();
    if !is_variable_name(name) {
        return None;
    }

    let after = equals + 1;
    let written = if is_script {
        after..after + shell_word_length(&bytes[after..])
    } else {
        value_after(bytes, after, line_end)
    };
    Some((name.into(), written))
}

/// Where the value stands that follows an `=`, without the spaces and the comment around it.
fn value_after(bytes: &[u8], after: usize, line_end: usize) -> Range<usize> {
    let rest = &bytes[after..line_end];
    let start = line_end - rest.trim_ascii_start().len();
    if let Some(close) = closing_quote(&bytes[start..]) {
        return start..start + close + 1;
    }
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|mark| rest.find(mark))
        .min();
    let length = comment.unwrap_or(rest.len());
    let value = rest[..length].trim_ascii();
    if value.is_empty() {
        after + length..after + length
    } else {
        start..start + value.len()
    }
}

/// Where the quote closes that `value` starts with. One that closes in the middle of a line is a
/// stray one, and opens nothing.
fn closing_quote(value: &[u8]) -> Option<usize> {
    let close = matching_quote(value)?;
    let after = value[close + 1..end_of_line(value, close)].trim_ascii();
    (after.is_empty() || after.starts_with(b"#")).then_some(close)
}

fn matching_quote(value: &[u8]) -> Option<usize> {
    let quote = *value.first().filter(|first| b"\"'`".contains(first))?;
    let mut at = 1;
    while *value.get(at)? != quote {
        let is_escape = value[at] == b'\\' && quote == b'"';
        at += if is_escape { 2 } else { 1 };
    }
    Some(at)
}

/// The length of the word that a shell would read, with any quotes and `$(...)` in it.
fn shell_word_length(text: &[u8]) -> usize {
    let mut at = 0;
    let mut open_brackets = 0_usize;
    while let Some(byte) = text.get(at) {
        match byte {
            b'\r' | b'\n' => break,
            b' ' | b'\t' | b';' if open_brackets == 0 => break,
            b'(' | b'{' => open_brackets += 1,
            b')' | b'}' => open_brackets = open_brackets.saturating_sub(1),
            b'\\' => at += 1,
            _ => at += matching_quote(&text[at..]).unwrap_or(0),
        }
        at += 1;
    }
    at.min(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_db_set(text: &str) -> String {
        let mut dotenv = Dotenv::parse(text.into(), false);
        dotenv.set("DB", "new");
        dotenv.bytes.to_str().unwrap().into()
    }

    fn read(text: &str, is_script: bool) -> Vec<String> {
        let outer = |name: &str| (name == "DB_NAME").then(|| "app".into());
        let values = Dotenv::parse(text.into(), is_script).values(&outer);
        values.into_iter().map(|value| value.text).collect()
    }

    #[test]
    fn all_but_the_value_stays_as_it_was() {
        let cases = [
            (
                "\u{feff}DB=old\r\n# DB=x\r\nA = 1",
                "\u{feff}DB=new\r\n# DB=x\r\nA = 1",
            ),
            (
                "  export DB = \"a\nb\" # c\nB=${DB}\n",
                "  export DB = new # c\nB=${DB}\n",
            ),
            (
                "KEY='x\nDB=inside\n'\nDB2=1",
                "KEY='x\nDB=inside\n'\nDB2=1\nDB=new\n",
            ),
            ("A=\"stray\nDB=\"old\"\n", "A=\"stray\nDB=new\n"),
            ("DB= # none\n", "DB=new # none\n"),
        ];
        for (before, after) in cases {
            assert_eq!(with_db_set(before), after);
        }
    }

    #[test]
    fn values_are_read_as_loaders_read_them() {
        let cases = [
            ("Bob's shop # note", "Bob's shop"),
            (" # empty", ""),
            ("h/$DB_NAME?${DB_NAME}", "h/app?app"),
            ("\"${UNSET:-x} ${DB_NAME:-x}${UNSET}\" # note", "x app"),
            ("${UNSET:-${DB_NAME}_test}", "app_test"),
            ("'$DB_NAME'", "$DB_NAME"),
            ("pa$word#1", "pa$word#1"),
        ];
        for (written, value) in cases {
            assert_eq!(read(&format!("X={written}"), false), [value]);
        }
    }

    #[test]
    fn a_script_may_set_several_variables_on_a_line() {
        let script = "use nix\n  export A=1 B=\"x y\"; export C=$(echo a b) # D=no\n";
        assert_eq!(read(script, true), ["1", "x y", "$(echo a b)"]);
    }

    #[test]
    fn lines_are_counted_through_values_of_several() {
        let dotenv = Dotenv::parse("\n\nA='1\r\n2'\r\nB=3".into(), false);
        let lines: Vec<usize> = dotenv.assignments.iter().map(|found| found.line).collect();
        assert_eq!(lines, [3, 5]);
    }
}
