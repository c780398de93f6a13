//! A provider and a resource type of one's own: a worktree is an unpacked `project.tar`, with a ticket.
//!
//! Usage: `cargo run --example custom_provider`, in a folder that has a `project.tar`. To get a
//! ticket, add `resources.ticket = { type = "ticket", env = "TICKET" }` to the settings.

use std::process::Command;
use std::time::SystemTime;

use ramet::provider::{Created, Provider, Removal, Spec, inspect_by_listing};
use ramet::resource::{Lease, Resource, Site};
use ramet::{
    Checkout, Code, Context, CreateRequest, Engine, Error, Method, RemoveRequest, RestoreRequest,
    Result, Work,
};

struct Tarball;

impl Provider for Tarball {
    fn name(&self) -> &str {
        "tarball"
    }

    fn create(&self, _: &Spec, planned: &Checkout, _: &Context) -> Result<Created> {
        let started = SystemTime::now();
        std::fs::create_dir_all(&planned.path)?;
        let unpacked = Command::new("tar")
            .arg("-xf")
            .arg(planned.project.join("project.tar"))
            .current_dir(&planned.path)
            .status()?;
        if !unpacked.success() {
            return Err(
                Error::new(Code::Io, "cannot unpack project.tar").hint("Put one in the project.")
            );
        }
        Ok(Created::new(planned.clone(), Method::Provider, started))
    }

    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work> {
        inspect_by_listing(checkout, cx)
    }

    fn remove(&self, checkout: &Checkout, _: &Context) -> Result<Removal> {
        if checkout.path.exists() {
            std::fs::remove_dir_all(&checkout.path)?;
        }
        Ok(Removal::Removed)
    }
}

struct Ticket;

impl Resource for Ticket {
    fn kind(&self) -> &str {
        "ticket"
    }

    fn create(&self, lease: &mut Lease, _: &Site) -> Result<()> {
        lease.provide(format!("ticket-for-{}", lease.id));
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        site.cx.note(format!("Gave back {}.", lease.id));
        Ok(())
    }
}

fn main() -> Result<()> {
    let engine = Engine::open(&Context::from_process())?
        .with_provider(Tarball)
        .with_resource(Ticket);
    let worktree = engine
        .create(&CreateRequest {
            provider: Some("tarball".into()),
            ..CreateRequest::named("demo")
        })?
        .worktree;
    println!("made {} with {:?}", worktree.path.display(), worktree.env);

    // The check for unsaved work and the trash come with the engine.
    std::fs::write(worktree.path.join("notes.txt"), "an idea")?;
    if let Err(refusal) = engine.remove(&RemoveRequest::named("demo")) {
        println!("refused: {refusal}");
    }
    let discard = RemoveRequest::discarding("demo");
    engine.remove(&discard)?;
    let restored = engine
        .restore(&RestoreRequest {
            name: "demo".into(),
            ..RestoreRequest::default()
        })?
        .worktree;
    println!(
        "restored: {}",
        std::fs::read_to_string(restored.path.join("notes.txt"))?
    );
    engine.remove(&discard).map(drop)
}
