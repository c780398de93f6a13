//! The tests that drive the real binary, against real tools in temporary folders. Run them with `scripts/test`.

mod agents;
mod changes;
mod checkout;
mod crashes;
mod create;
mod daemon;
mod databases;
mod docs;
mod everyday;
mod formats;
mod gc;
mod hooks;
mod layouts;
mod model;
mod populate;
mod providers;
mod removal;
mod requests;
mod resources;
mod rpc;
mod sessions;
mod settings;
mod spares;
mod support;
