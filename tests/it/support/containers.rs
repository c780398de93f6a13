//! A container engine of a test's own. `scripts/engine` says what it has.

use super::{Running, Sandbox};

/// Everything that it has started ends with it.
pub struct Engine {
    _process: Running,
}

impl Engine {
    /// From now on, the sandbox's commands are on the engine's network.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let socket = format!("unix://{}/engine/socket", sandbox.root.display());
        sandbox.env.insert("DOCKER_HOST".into(), socket);
        let process =
            sandbox.spawn("$REPO/scripts/engine serve $ROOT/engine >$ROOT/engine.log 2>&1");
        sandbox.wait_until("docker ps");
        sandbox.network_of = Some(process.0.id());
        sandbox.sh("$REPO/scripts/engine images $ROOT/engine");
        Self { _process: process }
    }
}
