//! SQLite files, and absolute paths into a checkout.

use std::ops::Range;
use std::path::Path;

use super::{Reference, Scope, Spelling};
use crate::sys::fs;
use crate::wiring::spellings::{SQLITE_ENDINGS, Store, store_in};
use crate::wiring::thing::Thing;
use crate::wiring::variable::VariableName;

/// Symfony's name for the project's root.
const PROJECT_DIR: &str = "%kernel.project_dir%/";

pub fn find_sqlite(variable: &str, value: &str, scope: &Scope) -> Option<Reference> {
    let (scheme, location) = scheme_and_location(value);
    let has_the_ending = SQLITE_ENDINGS
        .iter()
        .any(|ending| value[location.clone()].ends_with(ending));
    let is_named_so = || {
        let name = VariableName::parse(variable);
        name.is_some_and(|name| name.store() == Some(Store::Sqlite))
    };
    let has_the_scheme = store_in(scheme) == Some(Store::Sqlite);
    if has_the_scheme || has_the_ending || is_named_so() {
        sqlite_file(value, scope)
    } else {
        None
    }
}

/// Reads a value as the path or URL of an SQLite file that the main checkout has. Libraries disagree
/// on how many slashes belong to the scheme, so the file that exists decides.
pub fn sqlite_file(value: &str, scope: &Scope) -> Option<Reference> {
    let (scheme, location) = scheme_and_location(value);
    let text = &value[location.clone()];
    let slashes = match scheme.ends_with(':') {
        true => text.bytes().take_while(|byte| *byte == b'/').count().min(3),
        false => 0,
    };
    let folder = scope.project.join(scope.folder);
    // Prisma reads a relative path from the folder of its schema, and Flask from its instance folder.
    let starts = [
        folder.clone(),
        folder.join("prisma"),
        folder.join("instance"),
        scope.project.into(),
    ];
    (0..=slashes).rev().find_map(|skipped| {
        let path = Path::new(text[skipped..].trim_start_matches(PROJECT_DIR));
        let file = starts
            .iter()
            .map(|start| start.join(path))
            .find(|file| file.is_file())?;
        let spelling = match path.is_absolute() {
            true => Spelling::AbsolutePath,
            false => Spelling::RelativePath,
        };
        let range = location.start + skipped..location.end;
        let mut reference = Reference::new(Thing::Sqlite(fs::resolve(&file)), range, spelling);
        // The file may be a link, and the application looks where that stands.
        let place = fs::resolve(file.parent()?).join(file.file_name()?);
        reference.connection.name = place.to_string_lossy().into();
        Some(reference)
    })
}

/// What stands before the path, and where the path is, in `jdbc:sqlite:app.db?x=1`,
/// `Data Source=app.db;Cache=Shared` and their like.
fn scheme_and_location(value: &str) -> (&str, Range<usize>) {
    let until = |start: usize, end: char| {
        start
            ..value[start..]
                .find(end)
                .map_or(value.len(), |at| start + at)
    };
    for key in ["Data Source=", "DataSource=", "Filename="] {
        if value.starts_with(key) {
            return (key, until(key.len(), ';'));
        }
    }
    let after_jdbc = value.len() - value.trim_start_matches("jdbc:").len();
    let Some(colon) = value[after_jdbc..].find(':').map(|at| after_jdbc + at) else {
        return ("", 0..value.len());
    };
    let scheme = &value[..=colon];
    let is_a_path = scheme.contains('/');
    if !is_a_path && (scheme == "file:" || store_in(scheme) == Some(Store::Sqlite)) {
        (scheme, until(colon + 1, '?'))
    } else {
        ("", 0..value.len())
    }
}

/// The paths that start with one of the scope's checkouts. Failing that, a value that is one
/// absolute path, which may get there through a link.
pub fn find(value: &str, scope: &Scope) -> Vec<Reference> {
    if !value.contains('/') {
        return Vec::new();
    }
    let mut checkouts: Vec<&Path> = scope.checkouts.iter().map(AsRef::as_ref).collect();
    checkouts.push(scope.project);
    let mut found: Vec<Reference> = checkouts
        .into_iter()
        .filter_map(Path::to_str)
        .flat_map(|checkout| paths_below(checkout, value))
        .map(|range| {
            let path = value[range.clone()].into();
            Reference::new(Thing::Path(path), range, Spelling::AbsolutePath)
        })
        .collect();
    if found.is_empty() && value.starts_with('/') && !value.contains(':') {
        let thing = Thing::Path(fs::resolve(Path::new(value)));
        found.push(Reference::new(
            thing,
            0..value.len(),
            Spelling::AbsolutePath,
        ));
    }
    // With a project at `/app`, as in many containers, `/app/login` is more likely a route.
    let is_shallow = scope.project.components().count() <= 2;
    found.retain(|reference| match &reference.thing {
        Thing::Path(path) if is_shallow => path.exists(),
        _ => true,
    });
    found
}

fn paths_below(checkout: &str, text: &str) -> Vec<Range<usize>> {
    const ENDS: [char; 9] = [':', ',', ';', '"', '\'', '?', ')', ' ', '\n'];
    let mut ranges = Vec::new();
    for (start, _) in text.match_indices(checkout) {
        let before = text[..start].trim_end_matches('/');
        let rest = &text[start + checkout.len()..];
        let starts_a_path =
            before.is_empty() || before.ends_with(ENDS) || before.ends_with(['=', '(']);
        let is_whole = rest.is_empty() || rest.starts_with('/') || rest.starts_with(ENDS);
        if starts_a_path && is_whole {
            let inside = rest
                .split(ENDS)
                .next()
                .unwrap_or_default()
                .trim_end_matches('/');
            ranges.push(start..start + checkout.len() + inside.len());
        }
    }
    ranges
}
