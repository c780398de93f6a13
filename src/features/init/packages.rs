//! How a worktree gets its packages: which folders to copy, and which command brings them up to date.

use std::path::{Path, PathBuf};

use super::Draft;
use super::installers::{Installer, LANGUAGES, PIP_LOCKFILE};
use super::survey::Survey;
use crate::sys::{fs, process};
use crate::wiring::files::folder_of;
use crate::{Engine, Result, Vcs, virtualenv};

pub fn add(engine: &Engine, survey: &Survey, draft: &mut Draft) -> Result<()> {
    let root = &engine.project().root;
    let top = Path::new("");
    // An application below the top, such as `backend/`, shows itself by its settings.
    let mut folders: Vec<&Path> = survey
        .files
        .iter()
        .map(|file| file.folder())
        .chain([top])
        .collect();
    folders.sort();
    folders.dedup();

    let mut installed: Vec<(usize, &Path)> = Vec::new();
    for folder in folders {
        let virtualenvs = virtualenvs_in(engine, folder)?;
        for virtualenv in &virtualenvs {
            draft.copy(virtualenv, true, "copied, and pointed at the worktree");
        }
        for (language, installers) in LANGUAGES.iter().enumerate() {
            let is_in_a_workspace = installed
                .iter()
                .any(|(known, outer)| *known == language && folder.starts_with(outer));
            let has_lockfile =
                |installer: &&Installer| root.join(folder).join(installer.lockfile).is_file();
            if !is_in_a_workspace && let Some(installer) = installers.iter().find(has_lockfile) {
                installed.push((language, folder));
                add_installer(engine, installer, folder, virtualenvs.first(), draft)?;
            }
        }
    }
    Ok(())
}

fn virtualenvs_in(engine: &Engine, folder: &Path) -> Result<Vec<PathBuf>> {
    // By a file inside, since a virtualenv may ignore itself.
    let markers: Vec<PathBuf> = fs::children(&engine.project().root.join(folder))?
        .iter()
        .filter(|child| fs::is_real_dir(child) && child.join(virtualenv::MARKER).is_file())
        .filter_map(|child| Some(folder.join(child.file_name()?).join(virtualenv::MARKER)))
        .collect();
    Ok(super::includable(engine, &markers)?
        .iter()
        .map(|marker| folder_of(marker).into())
        .collect())
}

fn add_installer(
    engine: &Engine,
    installer: &Installer,
    folder: &Path,
    virtualenv: Option<&PathBuf>,
    draft: &mut Draft,
) -> Result<()> {
    let root = &engine.project().root;
    let lockfile = folder.join(installer.lockfile);
    let packages = installer
        .folder
        .map(|name| folder.join(name))
        .filter(|path| fs::is_real_dir(&root.join(path)));
    for path in super::includable(engine, &Vec::from_iter(packages))? {
        draft.copy(&path, true, "copied, to save time");
    }
    if engine.project().vcs == Some(Vcs::Git)
        && !super::includable(engine, std::slice::from_ref(&lockfile))?.is_empty()
    {
        draft.copy(&lockfile, false, "copied, since git ignores it");
    }

    let Some(command) = installer.command else {
        return Ok(());
    };
    let lockfile = lockfile.display();
    let program = command.split(' ').next().unwrap_or_default();
    if process::find(program.as_ref(), root, engine.context()).is_err() {
        draft.found.push(format!(
            "{lockfile}, but {program} is not installed: no setup for it"
        ));
        return Ok(());
    }
    let mut command = match installer.lockfile {
        PIP_LOCKFILE => pip_install(virtualenv),
        _ => command.into(),
    };
    if folder != Path::new("") {
        command = format!(
            "cd {} || exit; {command}",
            shell_words::quote(&folder.to_string_lossy())
        );
    }
    draft
        .found
        .push(format!("{lockfile}: setup runs `{command}`"));
    draft.setup.push(command);
    Ok(())
}

/// Into the project's virtualenv, or else a new one that ignores itself, as those of Python 3.13 do.
fn pip_install(virtualenv: Option<&PathBuf>) -> String {
    let name = virtualenv.and_then(|path| path.file_name()?.to_str());
    let venv = shell_words::quote(name.unwrap_or(".venv"));
    format!(
        "test -d {venv} || {{ python3 -m venv {venv} && echo '*' > {venv}/.gitignore; }}; \
         {venv}/bin/python -m pip install --quiet -r {PIP_LOCKFILE}"
    )
}
