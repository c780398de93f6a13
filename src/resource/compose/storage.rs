//! A stack's volumes are data: they outlast a removal, and have snapshots.
//!
//! A snapshot is a further volume for each, and a file that appears once those are whole.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::docker::{Container, Docker};
use super::stack::{SUBNETS, Stack};
use super::volumes::{self, Copier, Origin};
use super::{Compose, origins, running};
use crate::resource::port::PORTS;
use crate::resource::snapshot_files::SnapshotFiles;
use crate::resource::{Content, Lease, Review, Shell, Site, Sizes, Storage};
use crate::sys::fs;
use crate::{Result, err};

/// What the names of a snapshot's volumes begin with. Without a key, those of all its snapshots.
fn snapshot_prefix(stack: &Stack, key: &str) -> String {
    format!("{}-snapshot-{key}", stack.project)
}

fn snapshot_volumes(stack: &Stack, key: &str) -> BTreeMap<String, String> {
    let prefix = snapshot_prefix(stack, key);
    let named = |volume: String| (volume.clone(), format!("{prefix}-{volume}"));
    stack.data_volumes().into_keys().map(named).collect()
}

/// Exists while the volumes are being overwritten. It has the snapshot's key, or nothing for a fresh copy.
fn replacing_file(lease: &Lease, site: &Site) -> Result<PathBuf> {
    Ok(site.dir(lease)?.join("replacing"))
}

fn save_as(stack: &Stack, key: &str, lease: &Lease, site: &Site) -> Result<()> {
    let docker = &stack.docker(site);
    if !stack.data_volumes().is_empty() {
        let copier = Copier { stack, docker };
        copier.copy(&Origin::of_stack(stack), &snapshot_volumes(stack, key))?;
        copier.flush()?;
    }
    SnapshotFiles::of(lease, site)?.add(key, fs::touch)
}

/// Overwrites the volumes as the file says, if there is one. A kill may have left them half written.
pub fn finish_replacing(stack: &mut Stack, lease: &Lease, site: &Site) -> Result<()> {
    let file = replacing_file(lease, site)?;
    let Some(key) = fs::read(&file)? else {
        return Ok(());
    };
    let docker = &stack.docker(site);
    volumes::end_jobs(&stack.project, docker)?;
    running::stop(stack, None, docker)?;
    let origin = if key.is_empty() {
        let main = origins::main_model(docker, &site.checkout.project, &lease.settings)?;
        origins::fresh(main, stack, lease, site)?
    } else {
        Origin {
            project: stack.project.clone(),
            volumes: snapshot_volumes(stack, &String::from_utf8_lossy(&key)),
        }
    };
    stack.save(lease, site)?;
    Copier { stack, docker }.copy(&origin, &stack.data_volumes())?;
    fs::remove(&file)
}

/// Removes all that the engine has of a stack, but its volumes and images.
pub fn take_down(stack: &mut Stack, lease: &Lease, site: &Site) -> Result<()> {
    let containers = stack.adopt_volumes(lease, site)?;
    running::down(stack, &containers, &stack.docker(site))?;
    stack.subnets.clear();
    stack.save(lease, site)?;
    give_up_numbers(lease, site)
}

pub fn give_up_numbers(lease: &Lease, site: &Site) -> Result<()> {
    PORTS.release(None, lease, site.cx)?;
    SUBNETS.release(None, lease, site.cx)
}

/// Removes its volumes, those of its snapshots, and the images that it has built.
pub fn delete_data(stack: &Stack, docker: &Docker) -> Result<()> {
    let adopted = stack.data_volumes();
    let mut volumes = docker.volumes()?;
    volumes.retain(|name| {
        name.starts_with(&stack.project)
            || stack.abandoned.contains(name)
            || adopted.values().any(|own| own == name)
    });
    docker.run_for(&["volume", "rm", "--force"], &volumes)?;

    let mut images = docker.list(&["images", "--format", "{{.Repository}}:{{.Tag}}"])?;
    images.retain(|name| name.contains(&stack.project));
    docker.run_for(&["rmi"], &images).map(drop)
}

impl Storage for Compose {
    fn snapshot(&self, lease: &Lease, key: &str, site: &Site) -> Result<()> {
        let mut stack = Stack::require(lease, site)?;
        stack.adopt_volumes(lease, site)?;
        save_as(&stack, key, lease, site)
    }

    fn prepare(&self, lease: &Lease, content: Content, site: &Site) -> Result<()> {
        if let Content::Snapshot(key) = content {
            SnapshotFiles::of(lease, site)?.get(key)?;
        }
        // The engine must answer before any other database changes.
        Stack::require(lease, site)?
            .docker(site)
            .volumes()
            .map(drop)
    }

    /// The containers are stopped meanwhile.
    fn replace(&self, lease: &Lease, content: Content, aside: &str, site: &Site) -> Result<bool> {
        let mut stack = Stack::require(lease, site)?;
        let mut containers = stack.adopt_volumes(lease, site)?;
        if stack.data_volumes().is_empty() {
            return save_as(&stack, aside, lease, site).map(|()| true);
        }
        containers.retain(Container::is_running);
        let docker = stack.docker(site);
        running::stop(&stack, None, &docker)?;
        save_as(&stack, aside, lease, site)?;
        site.cx.step("database put aside");

        let key = match content {
            Content::Snapshot(key) => key,
            Content::Fresh => "",
        };
        fs::replace_durably(&replacing_file(lease, site)?, key.as_bytes())?;
        finish_replacing(&mut stack, lease, site)?;
        running::start_again(&stack, &containers, lease, &docker)?;
        Ok(true)
    }

    fn tidy(&self, lease: &Lease, site: &Site) -> Result<()> {
        let mut stack = Stack::require(lease, site)?;
        finish_replacing(&mut stack, lease, site)?;
        let files = SnapshotFiles::of(lease, site)?;
        files.tidy()?;
        let docker = stack.docker(site);
        let prefix = snapshot_prefix(&stack, "");
        let is_unwanted = |name: &String| {
            let key = name
                .strip_prefix(&prefix)
                .and_then(|rest| rest.split('-').next());
            key.is_some_and(|key| files.get(key).is_err())
        };
        let unwanted: Vec<String> = docker.volumes()?.into_iter().filter(is_unwanted).collect();
        if !unwanted.is_empty() {
            volumes::end_jobs(&stack.project, &docker)?;
        }
        docker
            .run_for(&["volume", "rm", "--force"], &unwanted)
            .map(drop)
    }

    fn sizes(&self, lease: &Lease, site: &Site) -> Result<Sizes> {
        let stack = &Stack::require(lease, site)?;
        let docker = &stack.docker(site);
        let data = stack.data_volumes();
        let is_data = |name: &String| data.values().any(|own| own == name);
        let mut volumes = docker.volumes()?;
        volumes.retain(|name| is_data(name) || name.starts_with(&snapshot_prefix(stack, "")));

        let mut sizes = SnapshotFiles::of(lease, site)?.sizes("".as_ref())?;
        for (name, bytes) in volumes
            .iter()
            .zip(Copier { stack, docker }.sizes(&volumes)?)
        {
            let mut snapshots = sizes.snapshots.iter_mut();
            match snapshots.find(|(key, _)| name.starts_with(&snapshot_prefix(stack, key))) {
                Some((_, total)) => *total += bytes,
                None if is_data(name) => sizes.database += bytes,
                None => sizes.other += bytes,
            }
        }
        Ok(sizes)
    }

    fn shell(&self, _: &Lease, _: &Site) -> Result<Shell> {
        Err(err!(Usage, "a stack has no client of its own")
            .hint("Run `docker compose exec SERVICE CLIENT` in the worktree."))
    }

    fn put_away(&self, lease: &Lease, site: &Site) -> Result<()> {
        match Stack::load(lease, site)? {
            Some(mut stack) => take_down(&mut stack, lease, site),
            None => Ok(()),
        }
    }

    /// A server writes to its files just by starting, so nothing could prove a volume unchanged.
    fn review(&self, _: &Lease, _: SystemTime, _: &Site) -> Result<Review> {
        Ok(Review::Changed)
    }
}
