//! What is built on the lifecycle. Each feature calls an [`Engine`](crate::Engine), and never touches
//! a worktree's record.

pub mod agent;
pub mod arena;
pub mod doctor;
pub mod guard;
pub mod init;
pub mod install;
pub mod provider_test;
pub mod session;
