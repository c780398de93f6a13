//! Anything else, made and destroyed by the user's commands.

use super::{Lease, Resource, Site, failed};
use crate::Result;
use crate::hook::Call;
use crate::settings::{DEFAULT_TIMEOUT, Hook};
use crate::sys::fs;
use crate::text::is_variable_name;

pub struct Command;

impl Resource for Command {
    fn kind(&self) -> &str {
        "command"
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        // Kept on disk as they come: after a failure or a kill, `destroy` may need them all the more.
        let file = site.dir(lease)?.join("printed");
        let mut printed = fs::append(&file)?;
        run(
            lease.settings.create.as_deref(),
            lease,
            site,
            &mut |bytes| Ok(std::io::Write::write_all(&mut printed, bytes)?),
        )?;
        lease.provide(lease.id.clone());
        lease.env.extend(printed_variables(&file));
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        let dir = site.dir(lease)?;
        let mut lease = lease.clone();
        if !lease.made {
            lease.provide(lease.id.clone());
            lease.env.extend(printed_variables(&dir.join("printed")));
        }
        run(lease.settings.destroy.as_deref(), &lease, site, &mut |_| {
            Ok(())
        })?;
        fs::remove(&dir)
    }
}

/// Both commands run in the project root, which outlasts the worktree and holds the approved scripts.
fn run(
    command: Option<&str>,
    lease: &Lease,
    site: &Site,
    on_stdout: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let Some(command) = command else {
        return Ok(());
    };
    let event = format!("resource {}", lease.name);
    let project = &site.checkout.project;
    let dir = project
        .ancestors()
        .find(|dir| dir.is_dir())
        .unwrap_or(project);
    let call = Call {
        dir,
        private_stdout: true,
        ..Call::new(&event, site.checkout, site.command_vars(lease))
    };
    let hook = Hook::shell(command, lease.settings.timeout_or(DEFAULT_TIMEOUT));
    let mut outcome = call.run(&hook, site.cx, on_stdout)?;
    // Its variables may be secrets of any shape.
    outcome.stdout = outcome
        .stdout
        .lines()
        .filter(|line| assignment(line).is_none())
        .collect::<Vec<_>>()
        .join("\n");
    if outcome.exit.success() {
        Ok(())
    } else {
        Err(failed(format!("{command}: {}", outcome.report())))
    }
}

fn printed_variables(file: &std::path::Path) -> Vec<(String, String)> {
    let printed = fs::read_end(file, 1 << 20).unwrap_or_default();
    String::from_utf8_lossy(&printed)
        .lines()
        .filter_map(assignment)
        .collect()
}

/// The value is all that follows the `=`, as it stands.
fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim_start_matches("export ");
    (is_variable_name(name) && !value.contains('\0')).then(|| (name.into(), value.into()))
}
