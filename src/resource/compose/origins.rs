//! Where a stack's volumes get their first content.

use std::path::Path;

use super::docker::Docker;
use super::files::{ComposeFiles, NAME_VARIABLE};
use super::model::Model;
use super::stack::{Adopted, Stack};
use super::volumes::{Copier, Origin};
use crate::resource::{Lease, ResourceSettings, Site, Start};
use crate::settings::Volumes;
use crate::{Result, Vars};

/// The main checkout's stack. `None` if only the worktree has one.
pub fn main_model(
    docker: &Docker,
    project: &Path,
    settings: &ResourceSettings,
) -> Result<Option<Model>> {
    // The caller's shell may have read a worktree's `.env`.
    let is_a_worktrees = docker
        .cx
        .var(NAME_VARIABLE)
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"ramet_"));
    let unset = Vec::from_iter(is_a_worktrees.then(|| NAME_VARIABLE.to_owned()));
    let docker = Docker {
        cx: docker.cx.with_vars(&Vars::new(), &unset),
    };
    let files = ComposeFiles::find(project, settings)?;
    let model = files
        .map(|files| files.model(&docker, &Vars::new()))
        .transpose();
    model.map_err(|error| error.during("in the main checkout"))
}

impl Origin {
    pub fn of_stack(stack: &Stack) -> Self {
        Self {
            project: stack.project.clone(),
            volumes: stack.data_volumes(),
        }
    }
}

/// The volumes that a fresh stack starts with. It adopts a twin of each that only an image asks for.
pub fn fresh(main: Option<Model>, stack: &mut Stack, lease: &Lease, site: &Site) -> Result<Origin> {
    let Some(main) = main.filter(|_| lease.settings.volumes != Some(Volumes::Empty)) else {
        return Ok(Origin::default());
    };
    let mut origin = Origin {
        volumes: main
            .volumes
            .into_iter()
            .map(|(key, volume)| (key, volume.name))
            .collect(),
        project: main.name,
    };
    if stack.own_services().next().is_some() {
        let containers = stack.docker(site).containers(&origin.project)?;
        for (key, volume) in stack.undeclared_volumes(&containers) {
            origin.volumes.insert(key.clone(), volume.name.clone());
            adopt_twin(stack, key, volume);
        }
    }
    Ok(origin)
}

fn adopt_twin(stack: &mut Stack, key: String, original: Adopted) {
    let name = stack.name_of(&key);
    stack
        .adopted
        .entry(key)
        .or_insert(Adopted { name, ..original });
}

/// Fills the volumes of a new stack, from the main one's or from those of the worktree that it forks.
pub fn fill(main: Option<Model>, stack: &mut Stack, lease: &Lease, site: &Site) -> Result<()> {
    let origin = match &lease.start {
        Start::Fork(other) => {
            let mut theirs = Stack::require(other, site)?;
            let containers = theirs.docker(site).containers(&theirs.project)?;
            theirs
                .adopted
                .extend(theirs.undeclared_volumes(&containers));
            for (key, volume) in theirs.adopted.clone() {
                adopt_twin(stack, key, volume);
            }
            Origin::of_stack(&theirs)
        }
        _ => fresh(main, stack, lease, site)?,
    };
    let mut targets = stack.data_volumes();
    targets.retain(|key, _| origin.volumes.contains_key(key));
    if targets.is_empty() {
        return Ok(());
    }
    stack.save(lease, site)?;
    let docker = &stack.docker(site);
    Copier { stack, docker }.copy(&origin, &targets)
}
