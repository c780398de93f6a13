//! What a worktree gets from the main checkout besides its tracked files.

mod copy;
mod disposable;

mod includes;
pub mod links;
pub mod virtualenv;

pub use copy::{Copied, Copier, stock};
pub use disposable::Disposable;
pub use includes::Includes;
