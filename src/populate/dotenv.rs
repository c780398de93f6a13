//! Reads and edits dotenv files. Every line that is not ramet's stays byte for byte.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::ByteSlice;

use crate::model::Vars;
use crate::text::{is_variable_name, read_user_file};
use crate::{Result, fs};

/// In the order that loaders read them: the later one wins.
pub const FILES: [&str; 2] = [".env", ".env.local"];

const BOM: &[u8] = b"\xef\xbb\xbf";

/// The variables that a checkout's dotenv files set. Lines that are not assignments are skipped.
pub fn read(root: &Path) -> Result<Vars> {
    let mut vars = Vars::new();
    for file in FILES.map(|name| root.join(name)).iter().filter(|file| file.is_file()) {
        let text = read_user_file(file)?.unwrap_or_default().replace("\r\n", "\n").replace('\r', "\n");
        // Without the other lines, since a stray quote in one would swallow all that follow.
        let assignments: Vec<u8> = entries(text.as_bytes())
            .filter(|entry| entry.name.is_some())
            .flat_map(|entry| [entry.text, b"\n"].concat())
            .collect();
        vars.extend(dotenvy::from_read_iter(assignments.as_slice()).flatten());
    }
    Ok(vars)
}

/// The variables that one file has a line for.
pub fn names_in(file: &Path) -> Result<BTreeSet<String>> {
    let bytes = read_bytes(file)?;
    let entries = entries(bytes.strip_prefix(BOM).unwrap_or(&bytes));
    Ok(entries.filter_map(|entry| Some(entry.name?.1.into())).collect())
}

/// Copies a file with the values of `withheld` left out.
pub fn copy_without(source: &Path, target: &Path, withheld: &BTreeSet<String>) -> Result<()> {
    let emptied = withheld.iter().map(|name| (name.clone(), String::new())).collect();
    fs::replace(target, &assign(&read_bytes(source)?, &emptied, false))?;
    fs::set_mode(target, fs::Stamp::of(&fs::resolve(source)).unwrap_or_default().mode | 0o600)
}

/// Sets variables in a file, which is made if need be. A link is replaced, never written through.
pub fn write(file: &Path, vars: &Vars) -> Result<()> {
    let old = read_bytes(file)?;
    let new = assign(&old, vars, true);
    if new == old { Ok(()) } else { fs::replace(file, &new) }
}

pub fn line(name: &str, value: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./:@%+,=?-".contains(c);
    if value.chars().all(is_plain) {
        format!("{name}={value}")
    } else if !value.contains(['\'', '\n', '\r', '\\']) {
        format!("{name}='{value}'")
    } else {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
        format!("{name}=\"{escaped}\"")
    }
}

/// UTF-16 becomes UTF-8, in which the names can be found; any other bytes stay as they are.
fn read_bytes(file: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(file)?.unwrap_or_default();
    Ok(match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, _)) if encoding != encoding_rs::UTF_8 => {
            encoding.decode(&bytes).0.into_owned().into()
        }
        _ => bytes,
    })
}

/// Values are replaced where they stand, since later lines may refer to them.
fn assign(text: &[u8], vars: &Vars, add_missing: bool) -> Vec<u8> {
    let body = text.strip_prefix(BOM).unwrap_or(text);
    let newline: &[u8] = if body.contains_str("\r\n") { b"\r\n" } else { b"\n" };
    let (mut new, mut missing) = (text[..text.len() - body.len()].to_vec(), vars.clone());
    for entry in entries(body) {
        match entry.name.and_then(|(start, name)| Some((start, vars.get_key_value(name)?))) {
            Some((start, (name, value))) => {
                new.extend([&entry.text[..start], line(name, value).as_bytes(), newline].concat());
                missing.remove(name);
            }
            None => new.extend(entry.text),
        }
    }
    for (name, value) in missing.iter().filter(|_| add_missing) {
        if !new.ends_with(b"\n") && new.len() > text.len() - body.len() {
            new.extend(newline);
        }
        new.extend([line(name, value).as_bytes(), newline].concat());
    }
    new
}

/// A line, or the several lines of one quoted value.
struct Entry<'a> {
    text: &'a [u8],
    /// The variable that it sets, and where its name starts.
    name: Option<(usize, &'a str)>,
}

fn entries(mut rest: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    std::iter::from_fn(move || {
        let all = rest;
        let line_end = |from: usize| {
            let end = all[from..].find_byteset(b"\r\n").map_or(all.len(), |at| from + at + 1);
            end + usize::from(all[..end].ends_with(b"\r") && all[end..].starts_with(b"\n"))
        };
        let mut end = (!all.is_empty()).then(|| line_end(0))?;
        let name = all[..end].find_byte(b'=').and_then(|equals| {
            let words = all[..equals].to_str().ok()?.trim_end();
            let name = words
                .trim_start()
                .strip_prefix("export")
                .filter(|name| name.starts_with([' ', '\t']))
                .unwrap_or(words)
                .trim_start();
            let value =
                equals + 1 + all[equals + 1..end].iter().take_while(|byte| b" \t".contains(byte)).count();
            if is_variable_name(name)
                && let Some(close) = closing_quote(&all[value..])
            {
                end = line_end(value + close);
            }
            is_variable_name(name).then_some((words.len() - name.len(), name))
        });
        let (text, after) = all.split_at(end);
        rest = after;
        Some(Entry { text, name })
    })
}

/// A quote that closes in the middle of a later line is a stray one, and opens nothing.
fn closing_quote(value: &[u8]) -> Option<usize> {
    let quote = *value.first().filter(|first| b"\"'`".contains(first))?;
    let mut at = 1;
    while *value.get(at)? != quote {
        at += if value[at] == b'\\' && quote == b'"' { 2 } else { 1 };
    }
    let after = value[at + 1..].lines().next().unwrap_or_default().trim_ascii();
    (after.is_empty() || after.starts_with(b"#")).then_some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assigned(text: &str) -> String {
        String::from_utf8(assign(text.as_bytes(), &Vars::from([("DB".into(), "new".into())]), true)).unwrap()
    }

    #[test]
    fn other_lines_stay_as_they_were() {
        assert_eq!(assigned("\u{feff}DB=old\r\n# DB=x\r\nA = 1"), "\u{feff}DB=new\r\n# DB=x\r\nA = 1");
        assert_eq!(assigned("  export DB = \"a\nb\" # c\nB=${DB}\n"), "  export DB=new\nB=${DB}\n");
        assert_eq!(assigned("KEY='x\nDB=inside\n'\nDB2=1"), "KEY='x\nDB=inside\n'\nDB2=1\nDB=new\n");
        assert_eq!(assigned("A=\"stray\nDB=\"old\"\n"), "A=\"stray\nDB=new\n");
    }

    #[test]
    fn any_value_reads_back_as_itself() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value: String = (0..random.usize(..8))
                .filter_map(|_| random.choice("a $'\"\\\n#`{}é&=".chars().collect::<Vec<_>>()))
                .collect();
            let read: Vec<_> = dotenvy::from_read_iter(line("X", &value).as_bytes()).flatten().collect();
            assert_eq!(read, [("X".to_owned(), value)]);
        }
    }
}
