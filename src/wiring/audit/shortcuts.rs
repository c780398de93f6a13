//! Ways to the main checkout that no variable shows: a link in a database's place, and a cache of its settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Auditor, Owner};
use crate::Place;
use crate::sys::fs;
use crate::wiring::code::Config;
use crate::wiring::thing::Thing;
use crate::wiring::wire::Wire;

/// While this file exists, Laravel reads no dotenv file. It names the folder that it was made in.
const LARAVEL_CACHE: &str = "bootstrap/cache/config.php";

impl Auditor<'_> {
    /// A relative path, or a framework's default, finds whatever stands in an SQLite file's place.
    pub(super) fn check_linked_databases(&mut self) {
        for wire in &self.wiring.wires {
            for source in &wire.sources {
                if let Thing::Sqlite(original) = source
                    && let Some(file) = self.link_to(original)
                    && !self.is_redirected(wire)
                {
                    let fix = format!(
                        "Take the link at {} out of the commits, the includes or `symlinkDirectories`.",
                        file.display()
                    );
                    self.report(Place::Link { file }, source, Owner::Declared(wire), fix);
                }
            }
        }
    }

    /// The path in the worktree that leads to this file of the main checkout, or to a folder above it.
    fn link_to(&self, original: &Path) -> Option<PathBuf> {
        let worktree = &self.wiring.worktree;
        let same_place = original.strip_prefix(&self.wiring.project).ok();
        let mut candidates = same_place
            .into_iter()
            .chain(self.placed.iter().map(PathBuf::as_path));
        let link =
            candidates.find(|path| original.starts_with(fs::resolve(&worktree.join(path))))?;
        Some(link.into())
    }

    /// Whether a dotenv file sends the application to the worktree's own copy.
    fn is_redirected(&self, wire: &Wire) -> bool {
        let mut values = self.files.iter().flat_map(|file| file.vars.values());
        wire.own
            .as_ref()
            .is_some_and(|own| values.any(|value| value.contains(&own.address)))
    }

    pub(super) fn check_cached_settings(&mut self) {
        let project = &self.wiring.project;
        let in_project = format!("'{}/", project.display());
        let in_worktree = format!("'{}/", self.wiring.worktree.display());
        let folders: BTreeSet<&Path> = self.files.iter().map(|file| file.folder()).collect();
        for folder in folders {
            let Some(cache) = Config::read(&self.wiring.worktree, &folder.join(LARAVEL_CACHE))
            else {
                continue;
            };
            let names_project =
                |line: &str| line.contains(&in_project) && !line.contains(&in_worktree);
            if let Some(index) = cache.text.lines().position(names_project) {
                let place = Place::File {
                    file: cache.path,
                    line: index + 1,
                    variable: None,
                };
                let owner = self
                    .wiring
                    .wires
                    .first()
                    .map_or(Owner::Main, Owner::Declared);
                let fix = "It outranks the dotenv files. Run `php artisan config:clear`, and keep that file out of the includes.";
                self.report(place, &Thing::Path(project.clone()), owner, fix.into());
            }
        }
    }
}
