//! Makes a worktree of the current project, runs a command in it, and removes it again.
//!
//! Usage: `cargo run --example library -- make test`

use std::process::Command;

use ramet::{Context, CreateRequest, Engine, Event, RemoveRequest};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cx = Context::from_process().on_event(|event| match event {
        Event::Output { line: text, .. }
        | Event::Note { message: text }
        | Event::Warning { message: text } => eprintln!("{text}"),
        _ => {}
    });
    let engine = Engine::open(&cx)?;
    let name = engine
        .create(&CreateRequest {
            ephemeral: true,
            ..CreateRequest::default()
        })?
        .worktree
        .name;

    let runnable = engine.runnable(&name)?;
    let script = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let mut command = Command::new("sh");
    for name in &runnable.unset {
        command.env_remove(name);
    }
    let status = command
        .args(["-c", &script])
        .current_dir(&runnable.dir)
        .envs(&runnable.env)
        .status()?;
    println!("{status}");

    match engine.remove(&RemoveRequest::named(&name)) {
        Ok(removed) => println!("{}", removed.summary()),
        Err(refusal) if refusal.code == ramet::Code::UnsavedWork => {
            println!("Kept at {}: {refusal}", runnable.dir.display())
        }
        Err(error) => return Err(error.into()),
    }
    // The slow part of a removal is left for whenever it suits the caller.
    cx.take_jobs()
        .iter()
        .try_for_each(|job| engine.run_job(job.kind))?;
    Ok(())
}
