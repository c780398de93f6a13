//! A library user's own providers and resource types.

use std::time::SystemTime;

use ramet::api::{Host, operation};
use ramet::provider::{Created, Provider, Removal, Spec, inspect_by_listing};
use ramet::resource::{Lease, Resource, Site};
use ramet::{Checkout, Code, Context, GcRequest, Method, Registry, Result, Work};
use serde_json::json;

use crate::support::Sandbox;

struct EmptyFolder;

impl Provider for EmptyFolder {
    fn name(&self) -> &str {
        "empty"
    }

    fn create(&self, _: &Spec, planned: &Checkout, _: &Context) -> Result<Created> {
        std::fs::create_dir_all(&planned.path)?;
        Ok(Created::new(
            planned.clone(),
            Method::Provider,
            SystemTime::now(),
        ))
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

/// A file beside the project.
struct Ticket;

impl Resource for Ticket {
    fn kind(&self) -> &str {
        "ticket"
    }

    fn create(&self, lease: &mut Lease, site: &Site) -> Result<()> {
        std::fs::write(site.checkout.project.with_file_name(&lease.id), "")?;
        lease.provide(lease.id.clone());
        Ok(())
    }

    fn release(&self, lease: &Lease, site: &Site) -> Result<()> {
        Ok(std::fs::remove_file(
            site.checkout.project.with_file_name(&lease.id),
        )?)
    }
}

#[test]
fn own_providers_and_resources_reach_the_servers_and_every_project() {
    let s = Sandbox::plain();
    s.settings("worktree.provider = 'empty'\nresources.t = { type = 'ticket', env = 'TICKET' }");
    let cx = s.context();
    let registry = Registry::default()
        .with_provider(EmptyFolder)
        .with_resource(Ticket);
    let host = Host::new(&cx).with_registry(registry.clone());
    let call = |name, params| operation(name).unwrap().call(&host, &cx, params);

    let made = call("new", json!({"name": "a"})).unwrap();
    let ticket = s.root.join(made["env"]["TICKET"].as_str().unwrap());
    assert!(ticket.exists());
    s.sh("echo idea > $W/a/notes");
    assert_eq!(
        call("remove", json!({"name": "a"})).unwrap_err().code,
        Code::UnsavedWork
    );
    assert_eq!(
        call("new", json!({"name": "b", "carry": true}))
            .unwrap_err()
            .code,
        Code::Usage
    );

    let from_a_revision = call("new", json!({"name": "b", "base": "main"}));
    assert_eq!(from_a_revision.unwrap_err().code, Code::Usage);

    call("removeWorktree", json!({"path": made["path"]})).unwrap();
    assert!(!ticket.exists());
    call("restore", json!({"name": "a"})).unwrap();
    assert_eq!(s.read("a", "notes"), "idea\n");

    s.sh("rm -r $W/a");
    let report = registry.gc_all(&GcRequest::default(), &cx).unwrap();
    assert!(
        report.failures.is_empty() && report.worktrees[0].removed,
        "{report:?}"
    );
    assert_eq!(s.sh("find $ROOT -maxdepth 1 -name 'ramet_*'"), "");
}
