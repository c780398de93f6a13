//! Every operation, with its route and its tool.

use std::sync::LazyLock;

use super::params::*;
use super::sessions::Start;
use super::{Host, Operation, wave};
use crate::features::session::Session;
use crate::features::{agent, doctor, init};
use crate::{
    Context, CreateRequest, Engine, FileDiffs, GcRequest, ListRequest, Listed, RemoveRequest,
    RestoreRequest, Result, ServiceRequest,
};

/// A longer patch or log is cut. `ramet diff` and `ramet logs` give all of it.
const TEXT_LIMIT: usize = 1 << 20;

const ENTER: &str = "Create an isolated worktree of this project and switch this session into it. Call it only when the user \
    asks for a worktree or for isolated work. Do not call it to switch or make a branch, or when the session is already in a \
    worktree. Afterwards work only under the returned path.";
const EXIT: &str = "Leave the worktree that enter_worktree made and go back to the original directory. Call it when the user \
    asks to leave, keep or remove it, never on your own just because a task is done. It does nothing outside a worktree. \
    `remove` is refused while there is unsaved work: tell the user what that is before you set discard_changes.";
const CREATE: &str = "Create an ephemeral worktree from the current commit, for a subagent that will edit files while others \
    do too. This session stays where it is. Do not call it for read-only work. Give the subagent the returned path, have it start programs with `ramet exec NAME -- COMMAND`, which \
    replaces the variables that it inherits from you, and call \
    remove_worktree when it is done.";
const LIST: &str = "List this project's worktrees with their paths, branches and unsaved work. Call it to find a worktree or \
    to see which have changes. It does not list branches.";
const DIFF: &str = "Show all that has changed in a worktree since it was made, committed or not, as a patch. Call it to review \
    a subagent's work. It is not for the main checkout.";
const REMOVE: &str = "Finish with a subagent's worktree. If it is unchanged it is removed; otherwise it stays, and its path and \
    branch are returned. Call it when the subagent is done. Do not call it on the worktree that this session is in: use \
    exit_worktree for that.";

const START: &str = "Start a worktree's services, such as its dev server, its Redis and its Compose stack, and wait until they \
    answer. It gives the application's URL. Call it in place of starting a server yourself. It does not repeat the setup.";
const STOP: &str = "Stop a worktree's services. Their data and ports stay. Call it when they are no longer needed.";
const RESTART: &str = "Stop and start a worktree's services. Call it after a change that a service reads only when it starts.";

const SNAPSHOT: &str = "Save the present data of a worktree's databases under a label. Call it before a migration, a \
    seed script or any other change of data that may have to be undone. It does not save files.";
const ROLLBACK: &str = "Put a worktree's databases back to a snapshot. Their URLs stay, and connected programs must connect \
    again. What they held becomes the snapshot that `undo` names. It does not change files.";
const RESET: &str = "Give a worktree's databases a fresh copy of the main checkout's data, or of the seed. What they held \
    becomes the snapshot that `undo` names. It never changes the main checkout's databases.";
const DATABASES: &str = "List a worktree's databases with their sizes and snapshots. To query one, run \
    `ramet db shell NAME -- ARGS`, which passes ARGS to psql, mysql, sqlite3 or redis-cli.";

impl<T> In<T> {
    fn engine(&self, host: &Host, cx: &Context) -> Result<Engine> {
        host.engine(cx, self.cwd.as_deref())
    }
}

pub fn operations() -> &'static [Operation] {
    static ALL: LazyLock<Vec<Operation>> = LazyLock::new(|| {
        [
            worktrees(),
            services(),
            databases(),
            project(),
            sessions(),
            agents(),
        ]
        .into_iter()
        .flatten()
        .collect()
    });
    &ALL
}

fn worktrees() -> Vec<Operation> {
    vec![
        Operation::new(
            "new",
            "Creates a worktree, or re-attaches to it.",
            |host, cx, call: In<CreateRequest>| call.engine(host, cx)?.create(&call.params),
        )
        .route("POST", "/worktrees"),
        Operation::new("list", "Lists the worktrees.", list)
            .route("GET", "/worktrees")
            .tool("list_worktrees", LIST),
        Operation::new(
            "status",
            "One worktree in full, with whether its resources are alive.",
            |host, cx, call: In<Target>| call.engine(host, cx)?.status(Some(&call.params.name)),
        )
        .route("GET", "/worktree"),
        Operation::new(
            "audit",
            "What still leads from it to the main checkout or a sibling. Default: every worktree.",
            |host, cx, call: In<OptionalTarget>| {
                let worktrees = call.engine(host, cx)?.audit(call.params.name.as_deref())?;
                Ok(Audits { worktrees })
            },
        )
        .route("GET", "/audit"),
        Operation::new(
            "path",
            "The path of a worktree that is ready.",
            |host, cx, call: In<Target>| {
                Ok(Located {
                    path: call.engine(host, cx)?.path(&call.params.name)?,
                })
            },
        )
        .route("GET", "/worktree/path"),
        Operation::new(
            "env",
            "Its resources' variables, with their passwords.",
            |host, cx, call: In<Target>| {
                Ok(Variables {
                    env: call.engine(host, cx)?.env(&call.params.name)?,
                })
            },
        )
        .route("GET", "/worktree/env"),
        Operation::new(
            "logs",
            "The end of its hooks' and services' output.",
            |host, cx, call: In<Target>| {
                let logs = call.engine(host, cx)?.logs(&call.params.name)?;
                let texts = logs.iter().map(|log| {
                    Ok(format!(
                        "==> {} <==\n{}",
                        log.name,
                        log.tail((TEXT_LIMIT / logs.len()) as u64)?
                    ))
                });
                Ok(Output {
                    text: texts.collect::<Result<_>>()?,
                })
            },
        )
        .route("GET", "/worktree/logs"),
        Operation::new(
            "diff",
            "Its changes since its baseline, cut at 1 MiB.",
            |host, cx, call: In<Target>| call.engine(host, cx)?.diff(&call.params.name, TEXT_LIMIT),
        )
        .route("GET", "/worktree/diff")
        .tool("diff_worktree", DIFF),
        Operation::new(
            "diff.files",
            "Every changed file, and the hunks of one, cut at 1 MiB.",
            |host, cx, call: In<WithFile<Target>>| {
                let engine = call.engine(host, cx)?;
                let WithFile { of, file } = call.params;
                FileDiffs::collect(file.as_deref(), TEXT_LIMIT, |out| {
                    engine.write_diff(&of.name, out)
                })
            },
        )
        .route("GET", "/worktree/diff/files"),
        Operation::new(
            "apply",
            "Brings its changes into the main checkout, wholly or not at all.",
            |host, cx, call: In<Target>| call.engine(host, cx)?.apply(&call.params.name),
        )
        .route("POST", "/worktree/apply"),
        Operation::new(
            "setup",
            "Finishes or repeats its setup.",
            |host, cx, call: In<Target>| call.engine(host, cx)?.set_up(&call.params.name),
        )
        .route("POST", "/worktree/setup"),
        Operation::new(
            "remove",
            "Removes it, if no work would be lost.",
            |host, cx, call: In<RemoveRequest>| call.engine(host, cx)?.remove(&call.params),
        )
        .route("POST", "/worktree/remove"),
        Operation::new(
            "forget",
            "Releases its resources and drops its record.",
            |host, cx, call: In<Target>| call.engine(host, cx)?.forget(&call.params.name),
        )
        .route("POST", "/worktree/forget"),
        Operation::new(
            "restorable",
            "Lists the removals that can be restored.",
            |host, cx, call: In<Nothing>| {
                let lists: Result<Vec<_>> = host
                    .engines(cx, call.cwd.as_deref())?
                    .iter()
                    .map(Engine::restorable)
                    .collect();
                Ok(Trash {
                    removals: lists?.concat(),
                })
            },
        )
        .route("GET", "/trash"),
        Operation::new(
            "restore",
            "Undoes a removal.",
            |host, cx, call: In<RestoreRequest>| call.engine(host, cx)?.restore(&call.params),
        )
        .route("POST", "/trash/restore"),
        Operation::new(
            "adopt",
            "Takes over a git worktree that ramet did not make.",
            |host, cx, call: In<Adopt>| {
                call.engine(host, cx)?
                    .adopt(&call.params.path, call.params.name.as_deref())
            },
        )
        .route("POST", "/worktree/adopt"),
    ]
}

fn list(host: &Host, cx: &Context, call: In<ListRequest>) -> Result<Listed> {
    let mut request = call.params;
    let mut cwd = call.cwd.as_deref();
    // To a daemon, "all" is the projects that it serves.
    if request.all && host.projects.is_some() {
        request.all = false;
        cwd = None;
    }
    let mut listed = Listed::default();
    for engine in host.engines(cx, cwd)? {
        listed.append(engine.list(&request)?);
    }
    Ok(listed)
}

fn services() -> Vec<Operation> {
    vec![
        Operation::new(
            "start",
            "Starts its services, and waits until they are ready.",
            |host, cx, call: In<ServiceRequest>| {
                let worktrees = call.engine(host, cx)?.start(&call.params)?;
                Ok(Switches { worktrees })
            },
        )
        .route("POST", "/worktree/start")
        .tool("start_services", START),
        Operation::new(
            "stop",
            "Stops its services.",
            |host, cx, call: In<ServiceRequest>| {
                let worktrees = call.engine(host, cx)?.stop(&call.params)?;
                Ok(Switches { worktrees })
            },
        )
        .route("POST", "/worktree/stop")
        .tool("stop_services", STOP),
        Operation::new(
            "restart",
            "Stops and starts its services.",
            |host, cx, call: In<ServiceRequest>| {
                let worktrees = call.engine(host, cx)?.restart(&call.params)?;
                Ok(Switches { worktrees })
            },
        )
        .route("POST", "/worktree/restart")
        .tool("restart_services", RESTART),
    ]
}

fn databases() -> Vec<Operation> {
    vec![
        Operation::new(
            "db.list",
            "Its databases, with their sizes and snapshots.",
            |host, cx, call: In<Here>| {
                let engine = call.engine(host, cx)?;
                Ok(engine.databases(call.params.name.as_deref())?.list())
            },
        )
        .route("GET", "/worktree/db")
        .tool("list_databases", DATABASES),
        Operation::new(
            "db.snapshot",
            "Saves its data.",
            |host, cx, call: In<Labelled>| {
                let engine = call.engine(host, cx)?;
                let databases = engine.databases(call.params.worktree.name.as_deref())?;
                databases.snapshot(call.params.label.as_deref())
            },
        )
        .route("POST", "/worktree/db/snapshot")
        .tool("snapshot_databases", SNAPSHOT),
        Operation::new(
            "db.rollback",
            "Puts its data back to a snapshot, undoably.",
            |host, cx, call: In<Labelled>| {
                let engine = call.engine(host, cx)?;
                let databases = engine.databases(call.params.worktree.name.as_deref())?;
                databases.roll_back(call.params.label.as_deref())
            },
        )
        .route("POST", "/worktree/db/rollback")
        .tool("rollback_databases", ROLLBACK),
        Operation::new(
            "db.reset",
            "Gives it a fresh copy of the source or seed, undoably.",
            |host, cx, call: In<Here>| {
                let engine = call.engine(host, cx)?;
                engine.databases(call.params.name.as_deref())?.reset()
            },
        )
        .route("POST", "/worktree/db/reset")
        .tool("reset_databases", RESET),
        Operation::new(
            "db.delete",
            "Deletes a snapshot for good.",
            |host, cx, call: In<OneSnapshot>| {
                let engine = call.engine(host, cx)?;
                let databases = engine.databases(call.params.worktree.name.as_deref())?;
                databases.delete(&call.params.label)
            },
        )
        .route("POST", "/worktree/db/delete"),
        Operation::new(
            "db.shell",
            "The command that opens one of its databases, with the password.",
            |host, cx, call: In<OneDatabase>| {
                let engine = call.engine(host, cx)?;
                let databases = engine.databases(call.params.worktree.name.as_deref())?;
                databases.shell(call.params.resource.as_deref())
            },
        )
        .route("GET", "/worktree/db/shell"),
    ]
}

fn project() -> Vec<Operation> {
    vec![
        Operation::new(
            "projects",
            "The projects that are served, and the sessions' command.",
            |host, cx, _: Nothing| {
                let projects = host
                    .engines(cx, None)?
                    .iter()
                    .map(|engine| engine.project().root.clone())
                    .collect();
                Ok(Projects {
                    projects,
                    command: host
                        .command
                        .iter()
                        .map(|word| crate::text::mask_passwords(word))
                        .collect(),
                })
            },
        )
        .route("GET", "/projects"),
        Operation::new(
            "gc",
            "Collects what is interrupted, gone or expired.",
            |host, cx, call: In<GcRequest>| call.engine(host, cx)?.gc(&call.params),
        )
        .route("POST", "/gc"),
        Operation::new("warm", "Prepares spares.", |host, cx, call: In<Count>| {
            call.engine(host, cx)?.warm(call.params.count)
        }),
        Operation::new(
            "doctor",
            "Diagnoses the set-up, and mends it.",
            |host, cx, call: In<Fix>| doctor::diagnose(&call.engine(host, cx)?, call.params.fix),
        )
        .route("POST", "/doctor"),
        Operation::new(
            "config",
            "The settings in force, with their origins.",
            |host, cx, call: In<Nothing>| {
                Ok(Config {
                    settings: call.engine(host, cx)?.config()?,
                })
            },
        )
        .route("GET", "/config"),
        Operation::new(
            "approval",
            "What in the settings needs approval, and whether it has it.",
            |host, cx, call: In<Nothing>| call.engine(host, cx)?.approval(),
        )
        .route("GET", "/approval"),
        // No route and no tool: only the program that started the server speaks for the user.
        Operation::new(
            "trust",
            "Approves the project's settings.",
            |host, cx, call: In<Nothing>| call.engine(host, cx)?.trust(),
        ),
        Operation::new(
            "init",
            "Writes settings that suit the project.",
            |host, cx, call: In<Nothing>| init::run(&call.engine(host, cx)?),
        ),
    ]
}

fn sessions() -> Vec<Operation> {
    vec![
        Operation::new(
            "session.start",
            "Starts a session, and in a daemon its command.",
            |host, cx, call: In<Start>| host.start_session(cx, call.cwd, call.params),
        )
        .route("POST", "/session"),
        Operation::new(
            "session.resume",
            "Takes up a recorded session.",
            |host, cx, call: In<Resume>| {
                Ok(host.admit(Session::resume(
                    &call.engine(host, cx)?,
                    call.params.session_id.as_deref(),
                )?))
            },
        ),
        Operation::new(
            "session.list",
            "Lists this server's sessions.",
            |host, _, _: Nothing| Ok(host.list_sessions()),
        )
        .route("GET", "/sessions"),
        Operation::new(
            "session.get",
            "One session.",
            |host, cx, call: For<Nothing>| {
                host.with_session(cx, &call.session_id, |_| Ok(()))
                    .and_then(|_| host.session_view(&call.session_id))
            },
        )
        .route("GET", "/session/{sessionId}"),
        Operation::new(
            "session.locate",
            "Where the session works now, after a look at whether that is still there.",
            |host, cx, call: For<Nothing>| {
                host.with_session(cx, &call.session_id, |_| Ok(Nothing {}))
            },
        ),
        Operation::new(
            "session.status",
            "What is unsaved in the session's own directory.",
            |host, cx, call: For<Nothing>| {
                host.with_session(cx, &call.session_id, |session| session.work())
            },
        )
        .route("GET", "/session/{sessionId}/status"),
        Operation::new(
            "session.diff",
            "The changes in the session's own directory, cut at 1 MiB.",
            |host, cx, call: For<Nothing>| {
                host.with_session(cx, &call.session_id, |session| session.diff(TEXT_LIMIT))
            },
        )
        .route("GET", "/session/{sessionId}/diff"),
        Operation::new(
            "session.diff.files",
            "The same as a list of files, with the hunks of one.",
            |host, cx, call: For<WithFile<Nothing>>| {
                host.with_session(cx, &call.session_id, |session| {
                    FileDiffs::collect(call.params.file.as_deref(), TEXT_LIMIT, |out| {
                        session.write_diff(out)
                    })
                })
            },
        )
        .route("GET", "/session/{sessionId}/diff/files"),
        Operation::new(
            "session.output",
            "The end of its command's output.",
            |host, _, call: For<Nothing>| {
                Ok(Output {
                    text: host.session_output(&call.session_id, TEXT_LIMIT as u64 / 4)?,
                })
            },
        )
        .route("GET", "/session/{sessionId}/output"),
        Operation::new(
            "session.enter",
            "Creates a worktree and switches the session to it.",
            |host, cx, call: For<CreateRequest>| {
                host.with_session(cx, &call.session_id, |session| session.enter(&call.params))
            },
        )
        .tool("enter_worktree", ENTER),
        Operation::new(
            "session.exit",
            "Switches the session back, keeping or removing its worktree.",
            |host, cx, call: For<Exit>| {
                host.with_session(cx, &call.session_id, |session| {
                    session.exit(call.params.action, call.params.discard_changes)
                })
            },
        )
        .tool("exit_worktree", EXIT),
        Operation::new(
            "session.checkWrite",
            "The write guard: fails for a path in the main checkout or a sibling.",
            |host, cx, call: For<FileToWrite>| {
                host.with_session(cx, &call.session_id, |session| {
                    session.check_write(&call.params.path).map(|()| DONE)
                })
            },
        ),
        Operation::new(
            "session.end",
            "Ends a session and its command.",
            |host, cx, call: For<End>| host.end_session(cx, &call.session_id, &call.params),
        )
        .route("DELETE", "/session/{sessionId}"),
    ]
}

fn agents() -> Vec<Operation> {
    vec![
        Operation::new(
            "agent.create",
            "An ephemeral worktree for a subagent, from HEAD.",
            |host, cx, call: In<Subagent>| {
                let engine = call.engine(host, cx)?;
                match &call.params.from {
                    Some(from) => agent::isolate_from(&engine, call.params.name.name, from),
                    None => agent::isolate(&engine, call.params.name.name),
                }
            },
        )
        .tool("create_worktree", CREATE),
        Operation::new(
            "agent.finish",
            "Removes it if it is unchanged, and otherwise gives its path and branch.",
            |host, cx, call: In<Finish>| {
                agent::end_isolation(
                    &call.engine(host, cx)?,
                    &call.params.name,
                    call.params.discard_changes,
                )
            },
        )
        .tool("remove_worktree", REMOVE),
        Operation::new("createWorktree", "For Wave: `new`.", wave::create),
        Operation::new(
            "removeWorktree",
            "For Wave: `remove` with `discard`, by path.",
            wave::remove,
        ),
        Operation::new(
            "listGitBranches",
            "For Wave: the local branches.",
            wave::branches,
        ),
    ]
}
