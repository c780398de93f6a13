//! Makes a copied Python virtualenv belong to its new place, and its editable installs too.

use std::path::Path;

use bstr::ByteSlice;

use crate::Result;
use crate::sys::fs::{self, Listing};

pub const MARKER: &str = "pyvenv.cfg";
/// Anything larger in `bin` is a program, not a script.
const LARGEST_SCRIPT: u64 = 1 << 20;
/// Linux cuts a longer `#!` line.
const LONGEST_SHEBANG: usize = 127;

/// Rewrites the copied entries that name `from` and lie in a virtualenv.
pub fn repoint_all(from: &Path, to: &Path, copied: &Listing) -> Result<()> {
    for (path, stamp) in &copied.0 {
        if !may_hold_paths(fs::bytes_of(path)) {
            continue;
        }
        // By the original's marker: a virtualenv that ignores itself is included piece by piece.
        let Some(venv) = path
            .ancestors()
            .skip(1)
            .find(|dir| from.join(dir).join(MARKER).is_file())
        else {
            continue;
        };
        let file = to.join(path);
        if stamp.is_symlink() {
            if let Ok(inside) = file.read_link()?.strip_prefix(from.join(venv)) {
                fs::remove(&file)?;
                fs::symlink(&to.join(venv).join(inside), &file)?;
            }
        } else if stamp.is_file() && stamp.size <= LARGEST_SCRIPT {
            let old = fs_err::read(&file)?;
            let new = repoint(
                &old,
                fs::bytes_of(from),
                fs::bytes_of(to),
                path.ends_with(MARKER),
            );
            if new != old && !old.contains(&0) {
                fs::replace(&file, &new)?;
            }
        }
    }
    Ok(())
}

/// Rewrites every virtualenv in a copy of the whole project.
pub fn repoint_tree(from: &Path, to: &Path) -> Result<()> {
    let candidates = fs::walk(to, Path::new(""), &|entry, found| {
        if may_hold_paths(fs::bytes_of(entry.path)) {
            found.extend(entry.stamp()?.map(|stamp| (entry.path.to_owned(), stamp)));
        }
        Ok(true)
    })?;
    repoint_all(from, to, &Listing::sorted(candidates))
}

/// Whether a file of a virtualenv may hold paths to rewrite. A `.pyc` never counts: its strings
/// have their lengths stored beside them.
fn may_hold_paths(path: &[u8]) -> bool {
    let (dir, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
    dir == b"bin"
        || dir.ends_with(b"/bin")
        || [MARKER, "direct_url.json", ".pth", ".egg-link"]
            .iter()
            .any(|ending| name.ends_with_str(ending))
        || (name.starts_with(b"__editable__") && name.ends_with(b".py"))
}

fn repoint(text: &[u8], from: &[u8], to: &[u8], is_config: bool) -> Vec<u8> {
    let mut new = Vec::new();
    for (number, line) in text.lines_with_terminator().enumerate() {
        // The interpreter that it was made from may lie in the project, and is not copied along.
        let names_interpreter = is_config && !line.starts_with(b"command");
        let replaced = if names_interpreter {
            line.into()
        } else {
            replace_root(line, from, to)
        };
        let needs_wrapper = to.contains(&b' ') || replaced.len() > LONGEST_SHEBANG;
        if number == 0
            && needs_wrapper
            && let Some(command) = replaced.strip_prefix(b"#!")
            && command.starts_with(to)
        {
            new.extend(shell_wrapper(command, to).as_bytes());
        } else {
            new.extend(replaced);
        }
    }
    new
}

/// The lines that replace a `#!` line which the kernel cannot run. The shell reads them as a
/// command, and Python as a string. `command` starts with `root`, which may have spaces.
fn shell_wrapper(command: &[u8], root: &[u8]) -> String {
    let program_end = match command[root.len()..].find_byteset(b" \n") {
        Some(offset) => root.len() + offset,
        None => command.len(),
    };
    let (program, options) = command.split_at(program_end);
    let program = program.to_str_lossy().replace('\'', r#"'"'"'"#);
    let options = options.to_str_lossy();
    let options = options.trim_end();
    format!("#!/bin/sh\n'''exec' '{program}'{options} \"$0\" \"$@\"\n' '''\n")
}

/// Replaces `from` where it is a whole path or a folder in one, and not already the start of `to`.
fn replace_root(line: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut new = Vec::new();
    let mut rest = line;
    while let Some(at) = rest.find(from) {
        let after = rest.get(at + from.len());
        let is_whole =
            after.is_none_or(|next| b"/\"' \r\n:".contains(next)) && !rest[at..].starts_with(to);
        new.extend(&rest[..at]);
        new.extend(if is_whole { to } else { from });
        rest = &rest[at + from.len()..];
    }
    [&new, rest].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_project_itself_is_replaced() {
        let new = repoint(b"/p/src\n/p\n/p2/src\n/p/w/src\n", b"/p", b"/p/w", false);
        assert_eq!(new.as_bstr(), "/p/w/src\n/p/w\n/p2/src\n/p/w/src\n");
    }

    #[test]
    fn a_space_in_the_path_gets_a_wrapper() {
        let new = repoint(b"#!/p/v/bin/python -I\nrun()\n", b"/p", b"/a b", false);
        assert_eq!(
            new.as_bstr(),
            "#!/bin/sh\n'''exec' '/a b/v/bin/python' -I \"$0\" \"$@\"\n' '''\nrun()\n"
        );
    }
}
