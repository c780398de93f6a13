//! A Docker Compose stack of the worktree's own, from the user's unedited files.
//!
//! | To learn about | Read |
//! |---|---|
//! | What Compose reads, and what it makes of that | `files`, `model`, `definition` |
//! | What ramet lays over it | `overrides`, `ports`, `environment` |
//! | What is noted, and what is still shared | `stack`, `shares` |
//! | Containers and networks | `running`, `states`, `docker` |
//! | Data | `volumes`, `origins`, `storage` |

mod definition;
mod docker;
mod environment;
mod files;
mod model;
mod origins;
mod overrides;
mod ports;
mod running;
mod shares;
mod stack;
mod states;
mod storage;
mod volumes;

use std::path::Path;

use self::definition::Definition;
use self::docker::{Docker, Endpoint};
use self::files::ComposeFiles;
pub use self::files::{is_usual, rank_of};
pub use self::model::Model;
use self::stack::Stack;
use super::{
    Census, Generated, Lease, Resource, ResourceSettings, Runner, Share, Site, Sources, Start,
    Storage,
};
use crate::sys::{fs, process, sync};
use crate::{Context, Result, ServiceStatus, Vars};

pub struct Compose;

/// The stack of a main checkout. It fails if Compose cannot read it, or if no engine answers.
pub fn describe(project: &Path, settings: &ResourceSettings, cx: &Context) -> Result<Model> {
    let docker = Docker { cx: cx.clone() };
    let model = ComposeFiles::require(project, settings)?.model(&docker, &Vars::new())?;
    docker.container_ids(&model.name)?;
    Ok(model)
}

impl Resource for Compose {
    fn kind(&self) -> &str {
        "compose"
    }

    fn check(&self, _: &ResourceSettings, sources: &Sources, cx: &Context) -> Result<()> {
        process::find("docker".as_ref(), sources.project, cx).map(drop)
    }

    fn diagnose(&self, settings: &ResourceSettings, sources: &Sources, cx: &Context) -> Result<()> {
        describe(sources.project, settings, cx).map(drop)
    }

    /// Nothing is noted before the engine has answered, so one that is down leaves nothing to release.
    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        let kept = Stack::load(lease, site)?.filter(|_| lease.start == Start::Kept);
        let mut stack = kept.clone().unwrap_or_else(|| Stack {
            project: lease.id.clone(),
            endpoint: Endpoint::of_caller(site.cx),
            shared: lease.settings.shared.clone(),
            ..Stack::default()
        });
        if kept.is_some() {
            // Its removal may have come while the engine was down.
            storage::take_down(&mut stack, lease, site)?;
        }
        let definition = Definition::read(&stack.endpoint, lease, site)?;
        lease.provide(lease.id.clone());
        lease.env = definition.variables(lease, site)?;

        let docker = &stack.docker(site);
        let project = &site.checkout.project;
        let ask_main = || origins::main_model(docker, project, &lease.settings);
        let ask_others = || sync::both(|| docker.container_ids(&stack.project), ask_main);
        let ((engine, main), model) = sync::both(ask_others, || definition.model(lease, site));
        engine?;
        let main = main?;
        stack.main_project = main.as_ref().map(|main| main.name.clone());
        definition.apply(model?, &mut stack, lease, site)?;
        site.cx.step("stack noted");
        // Whatever refuses the files must do so before the long part.
        definition.generate(&stack, lease, site)?;
        if kept.is_none() {
            origins::fill(main, &mut stack, lease, site)?;
        }
        // Here and not only at a start, which may be a plain `docker compose up`.
        running::link_shared_services(&stack, docker).map(drop)
    }

    fn stop(&self, lease: &Lease, site: &Site) -> Result<()> {
        self.halt(lease, None, site)
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        if let Some(mut stack) = Stack::load(lease, site)? {
            let docker = stack.docker(site);
            volumes::end_jobs(&stack.project, &docker)?;
            storage::take_down(&mut stack, lease, site)?;
            storage::delete_data(&stack, &docker)?;
        }
        storage::give_up_numbers(lease, site)?;
        fs::remove(&site.dir(lease)?)
    }

    fn shares(&self, lease: &Lease, site: &Site) -> Result<Vec<Share>> {
        shares::find(&Stack::require(lease, site)?, lease, site)
    }

    fn runner(&self) -> Option<&dyn Runner> {
        Some(self)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(self)
    }

    fn data(&self, lease: &Lease) -> Option<String> {
        Some(format!("the volumes of `{}`", lease.name))
    }
}

impl Runner for Compose {
    /// Without it, the worktree's files would name the main stack.
    fn guard(&self, lease: &Lease, site: &Site) -> Result<Vec<Generated>> {
        let Some(mut files) = ComposeFiles::find(&site.checkout.path, &lease.settings)? else {
            return Ok(Vec::new());
        };
        if !site.checkout.quarantined
            && let Some(main) = ComposeFiles::find(&site.checkout.project, &lease.settings)?
        {
            files.inherit_override(&main, site.is_ignored)?;
        }
        Ok(vec![files.guard(site.is_ignored)?])
    }

    fn refresh(&self, lease: &mut Lease, site: &Site) -> Result<Vec<Generated>> {
        let mut stack = Stack::require(lease, site)?;
        let definition = Definition::read(&stack.endpoint, lease, site)?;
        let has_changed = lease.made && definition.inputs(lease, site) != stack.inputs;
        // The start may replace containers, or mount an adopted volume over a newer one.
        if has_changed || (lease.made && !stack.adopted.is_empty()) {
            stack.adopt_volumes(lease, site)?;
        }
        if has_changed {
            let model = definition.model(lease, site)?;
            lease.env.extend(definition.variables(lease, site)?);
            definition.apply(model, &mut stack, lease, site)?;
        }
        definition.generate(&stack, lease, site)
    }

    fn start(&self, lease: &Lease, part: Option<&str>, site: &Site) -> Result<()> {
        let mut stack = Stack::require(lease, site)?;
        storage::finish_replacing(&mut stack, lease, site)?;
        running::up(&stack, part, lease, site)
    }

    fn halt(&self, lease: &Lease, part: Option<&str>, site: &Site) -> Result<()> {
        match Stack::load(lease, site)? {
            Some(stack) if stack.own_services().next().is_some() => {
                running::stop(&stack, part, &stack.docker(site))
            }
            _ => Ok(()),
        }
    }

    fn states(&self, lease: &Lease, census: &Census, site: &Site) -> Vec<ServiceStatus> {
        match Stack::load(lease, site) {
            Ok(Some(stack)) => states::of(&stack, lease, census, &stack.docker(site)),
            _ => Vec::new(),
        }
    }
}
