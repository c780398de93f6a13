//! Reads and edits dotenv files. Every line that is not ramet's stays byte for byte.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use regex_lite::{Captures, Regex};

use crate::model::Vars;
use crate::text::{is_variable_name, read_user_file, regex};
use crate::{Context, Result, fs};

/// In the order that loaders read them: the later one wins.
pub const FILES: [&str; 2] = [".env", ".env.local"];

const BOM: &[u8] = b"\xef\xbb\xbf";

/// The variables that a checkout's dotenv files set. Lines that are not assignments are skipped.
pub fn read(root: &Path, cx: &Context) -> Result<Vars> {
    FILES.iter().try_fold(Vars::new(), |vars, name| {
        read_onto(vars, &root.join(name), cx)
    })
}

fn read_onto(mut vars: Vars, file: &Path, cx: &Context) -> Result<Vars> {
    let text = if file.is_file() {
        read_user_file(file)?.unwrap_or_default()
    } else {
        String::new()
    };
    for entry in entries(text.as_bytes()) {
        let (Some((_, name)), Some((_, written))) = (entry.name, entry.text.split_once_str("="))
        else {
            continue;
        };
        let known = |name: &str| {
            vars.get(name)
                .cloned()
                .or_else(|| Some(cx.var(name)?.to_str()?.into()))
        };
        vars.insert(
            name.into(),
            value_of(written.to_str_lossy().trim_end(), known),
        );
    }
    Ok(vars)
}

/// What loaders agree on: quotes, comments, `$NAME`, `${NAME}` and `${NAME:-default}`. The `$word` of a
/// password names no variable, and stays.
fn value_of(written: &str, known: impl Fn(&str) -> Option<String>) -> String {
    thread_local! {
        static SPECIAL: Regex = regex(r#"\\([\\"$])|\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)"#);
    }
    let value = written.trim_start();
    let text = match closing_quote(value.as_bytes()) {
        Some(close) if value.starts_with('"') => &value[1..close],
        Some(close) => return value[1..close].into(),
        None => [" #", "\t#"]
            .iter()
            .fold(written, |text, mark| {
                text.split(mark).next().unwrap_or(text)
            })
            .trim(),
    };
    let expand = |found: &Captures| {
        let part = |at| found.get(at).map(|part| part.as_str());
        let value = part(2)
            .or(part(4))
            .and_then(&known)
            .filter(|value| !value.is_empty() || part(3).is_none());
        let otherwise =
            part(1)
                .or(part(3))
                .unwrap_or(if part(4).is_some() { &found[0] } else { "" });
        value.unwrap_or_else(|| otherwise.into())
    };
    SPECIAL.with(|special| special.replace_all(text, expand).into_owned())
}

/// The variables in one of the project's files that follow one of the resources' `variables`, each
/// with that one: itself in [`FILES`], and in any dotenv file whatever has the main checkout's URL.
pub fn governed(
    project: &Path,
    file: &Path,
    variables: &BTreeSet<String>,
    cx: &Context,
) -> Result<Vars> {
    let is_dotenv = file
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
    if !is_dotenv || variables.is_empty() {
        return Ok(Vars::new());
    }
    let mains = read(project, cx)?;
    // A relative path may mean another file in another folder.
    let is_absolute = |url: &&String| {
        url.contains(&*project.to_string_lossy())
            || (url.contains("://") && !url.starts_with("sqlite"))
    };
    let source_of = |url: &String| {
        variables
            .iter()
            .find(|name| mains.get(*name).filter(is_absolute) == Some(url))
    };
    let (set_there, source) = (
        names_in(&project.join(file)).unwrap_or_default(),
        project.join(file),
    );
    let values = read_onto(mains.clone(), &source, cx)?
        .into_iter()
        .filter(|(name, _)| set_there.contains(name));
    let mut governed: Vars = values
        .filter_map(|(name, url)| Some((name, source_of(&url)?.clone())))
        .collect();
    if FILES.iter().any(|name| file == Path::new(name)) {
        governed.extend(variables.iter().map(|name| (name.clone(), name.clone())));
    }
    Ok(governed)
}

/// The names of the dotenv files at a checkout's top that a program may load.
pub fn at_top(root: &Path) -> Result<Vec<PathBuf>> {
    let is_loaded = regex(r"^\.env(\.(local|dev|development|test)){0,2}$");
    let names = fs::children(root)?
        .into_iter()
        .filter_map(|path| Some(PathBuf::from(path.file_name()?)));
    Ok(names
        .filter(|name| is_loaded.is_match(&name.to_string_lossy()) && root.join(name).is_file())
        .collect())
}

/// The variables that one file has a line for.
pub fn names_in(file: &Path) -> Result<BTreeSet<String>> {
    let bytes = read_bytes(file)?;
    let entries = entries(bytes.strip_prefix(BOM).unwrap_or(&bytes));
    Ok(entries
        .filter_map(|entry| Some(entry.name?.1.into()))
        .collect())
}

/// Copies a file with the values of `withheld` left out.
pub fn copy_without<'a>(
    source: &Path,
    target: &Path,
    withheld: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let emptied = withheld.map(|name| (name.clone(), String::new())).collect();
    fs::replace(target, &assign(&read_bytes(source)?, &emptied, false))?;
    fs::set_mode(
        target,
        fs::Stamp::of(&fs::resolve(source)).unwrap_or_default().mode | 0o600,
    )
}

/// Sets variables in a file, which is made if need be. A link is replaced, never written through.
pub fn write(file: &Path, vars: &Vars) -> Result<()> {
    let old = read_bytes(file)?;
    let new = assign(&old, vars, true);
    if new == old {
        Ok(())
    } else {
        fs::replace(file, &new)
    }
}

pub fn line(name: &str, value: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./:@%+,=?-".contains(c);
    if value.chars().all(is_plain) {
        format!("{name}={value}")
    } else if !value.contains(['\'', '\n', '\r', '\\']) {
        format!("{name}='{value}'")
    } else {
        let escaped = value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('$', r"\$");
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
    let newline: &[u8] = if body.contains_str("\r\n") {
        b"\r\n"
    } else {
        b"\n"
    };
    let (mut new, mut missing) = (text[..text.len() - body.len()].to_vec(), vars.clone());
    for entry in entries(body) {
        match entry
            .name
            .and_then(|(start, name)| Some((start, vars.get_key_value(name)?)))
        {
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
            let end = all[from..]
                .find_byteset(b"\r\n")
                .map_or(all.len(), |at| from + at + 1);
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
            let value = equals
                + 1
                + all[equals + 1..end]
                    .iter()
                    .take_while(|byte| b" \t".contains(byte))
                    .count();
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
        at += if value[at] == b'\\' && quote == b'"' {
            2
        } else {
            1
        };
    }
    let after = value[at + 1..]
        .lines()
        .next()
        .unwrap_or_default()
        .trim_ascii();
    (after.is_empty() || after.starts_with(b"#")).then_some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assigned(text: &str) -> String {
        String::from_utf8(assign(
            text.as_bytes(),
            &Vars::from([("DB".into(), "new".into())]),
            true,
        ))
        .unwrap()
    }

    #[test]
    fn other_lines_stay_as_they_were() {
        assert_eq!(
            assigned("\u{feff}DB=old\r\n# DB=x\r\nA = 1"),
            "\u{feff}DB=new\r\n# DB=x\r\nA = 1"
        );
        assert_eq!(
            assigned("  export DB = \"a\nb\" # c\nB=${DB}\n"),
            "  export DB=new\nB=${DB}\n"
        );
        assert_eq!(
            assigned("KEY='x\nDB=inside\n'\nDB2=1"),
            "KEY='x\nDB=inside\n'\nDB2=1\nDB=new\n"
        );
        assert_eq!(assigned("A=\"stray\nDB=\"old\"\n"), "A=\"stray\nDB=new\n");
    }

    #[test]
    fn any_value_reads_back_as_itself() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value: String = (0..random.usize(..8))
                .filter_map(|_| random.choice("a $'\"\\\n#`{}é&=".chars().collect::<Vec<_>>()))
                .collect();
            let read: Vec<_> = dotenvy::from_read_iter(line("X", &value).as_bytes())
                .flatten()
                .collect();
            assert_eq!(value_of(&line("X", &value)[2..], |_| None), value);
            assert_eq!(read, [("X".to_owned(), value)]);
        }
    }

    #[test]
    fn values_are_read_as_loaders_read_them() {
        let cases = [
            ("Bob's shop # note", "Bob's shop"),
            (" # empty", ""),
            ("h/$DB_NAME?${DB_NAME}", "h/app?app"),
            ("\"${UNSET:-x} ${DB_NAME:-x}${UNSET}\" # note", "x app"),
            ("'$DB_NAME'", "$DB_NAME"),
            ("pa$word#1", "pa$word#1"),
        ];
        for (written, value) in cases {
            assert_eq!(
                value_of(written, |name| (name == "DB_NAME").then(|| "app".into())),
                value
            );
        }
    }
}
