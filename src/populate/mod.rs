//! What a worktree gets from the main checkout besides its tracked files.

mod copy;
mod includes;
pub mod links;

pub use copy::{Copied, Copier, stock};
pub use includes::Includes;
