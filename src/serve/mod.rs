//! The servers. Each only moves messages between a client and the table in [`crate::api`].

pub mod http;
mod lines;
pub mod mcp;
mod openapi;
pub mod stdio;

pub use openapi::document as openapi;

use crate::Context;

/// Resolves once the context is cancelled. A signal handler can only set a flag, hence the polling.
async fn cancelled(cx: &Context) {
    while cx.check_cancelled().is_ok() {
        tokio::time::sleep(lines::STOP_POLL).await;
    }
}

/// Its blocking threads run the operations, and dropping it waits for them: none is left half done.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
