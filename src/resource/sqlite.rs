//! A consistent copy of an SQLite file, also of one in WAL mode with a writer at work.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::{Lease, Phase, Resource, ResourceSettings, Site, failed, source_of};
use crate::{Context, Result, Vars, fs};

pub struct Sqlite;

impl Resource for Sqlite {
    fn kind(&self) -> &str {
        "sqlite"
    }

    fn phase(&self, _: &ResourceSettings) -> Phase {
        Phase::Alongside
    }

    fn check(&self, settings: &ResourceSettings, project: &Path, cx: &Context) -> Result<()> {
        Reference::find(&source_of(settings, project, &Vars::new(), cx)?, project).map(drop)
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let project = &site.checkout.project;
        let from = source_of(&lease.settings, project, &site.vars, site.cx)?;
        let source = Reference::find(&from, project)?;
        let target = site
            .dir(lease)?
            .join(source.file.file_name().unwrap_or_default());
        fs::create_private_dir(&site.dir(lease)?)?;
        copy(&source.file, &target)
            .map_err(|cause| failed(format!("cannot copy {}: {cause}", source.file.display())))?;

        // The application reads the variable, so the value keeps the form that the main checkout's has.
        let mains = source_of(
            &ResourceSettings {
                from: None,
                ..lease.settings.clone()
            },
            project,
            &site.vars,
            site.cx,
        )
        .unwrap_or_default();
        let form = Reference::find(&mains, project).unwrap_or(source);
        lease.provide(format!("{}{}{}", form.prefix, target.display(), form.query));
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        fs::remove(&site.dir(lease)?)
    }

    fn revive(&self, lease: &Lease, site: &Site) -> Result<()> {
        if self.is_alive(lease, site) == Some(false) {
            self.create(&mut lease.clone(), site)
        } else {
            Ok(())
        }
    }

    fn is_alive(&self, lease: &Lease, site: &Site) -> Option<bool> {
        site.dir(lease).ok().map(|dir| !fs::is_vacant(&dir))
    }

    fn data(&self, lease: &Lease) -> Option<String> {
        Some(format!("the SQLite database of `{}`", lease.name))
    }
}

/// A path or a URL such as `file:./dev.db?x=1` or `sqlite:///app.db`, taken apart.
struct Reference<'a> {
    prefix: &'a str,
    file: PathBuf,
    query: &'a str,
}

impl<'a> Reference<'a> {
    /// Libraries disagree on how many slashes belong to the scheme, so the file that exists decides.
    fn find(text: &'a str, project: &Path) -> Result<Self> {
        let scheme = crate::text::regex(r"^(jdbc:)?(sqlite[\w+]*|file):")
            .find(text)
            .map_or(0, |found| found.end());
        let (location, query) =
            text.split_at(text.find('?').filter(|_| scheme > 0).unwrap_or(text.len()));
        let slashes = if scheme == 0 {
            0
        } else {
            location[scheme..]
                .bytes()
                .take_while(|byte| *byte == b'/')
                .count()
                .min(3)
        };
        let found = (0..=slashes).rev().find_map(|skipped| {
            let (prefix, path) = location.split_at(scheme + skipped);
            // Symfony's name for the project's root.
            let path = path.trim_start_matches("%kernel.project_dir%/");
            // Prisma reads a relative path from the folder of its schema.
            let file = [project.join(path), project.join("prisma").join(path)]
                .into_iter()
                .find(|file| file.is_file())?;
            Some(Self {
                prefix,
                file,
                query,
            })
        });
        found.ok_or_else(|| {
            failed(format!("there is no SQLite file at {text}"))
                .hint("Create the main checkout's database first, or correct `from`.")
        })
    }
}

/// In one step, which is one snapshot: a copy in many steps starts again at each write.
fn copy(source: &Path, target: &Path) -> Result<(), Box<dyn std::error::Error>> {
    // Not read-only: such a connection leaves `-wal` and `-shm` files behind in the main checkout.
    let source = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    source.busy_timeout(Duration::from_secs(30))?;
    let mut target = Connection::open(target)?;
    target.pragma_update(None, "synchronous", "OFF")?;
    match Backup::new(&source, &mut target)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err("it stayed locked for 30 s".into()),
    }
}
