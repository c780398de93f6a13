//! The daemon: the table's routes, server-sent events, and the page.

mod access;
mod news;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use access::Access;
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{Method, StatusCode, header};
use axum::response::sse::{self, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use news::{Item, News};
use notify::{EventKind, Watcher};
use serde_json::{Value, json};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::BroadcastStream;

use super::openapi::Failure;
use crate::api::{Host, Operation, operations, parse_message, too_large};
use crate::hook::MESSAGE_LIMIT;
use crate::sys::fs;
use crate::{Error, Result, err, text};

/// Bound and ready, but not serving yet, so that the caller can print its URL.
pub struct Daemon {
    listener: TcpListener,
    access: Arc<Access>,
    app: App,
}

#[derive(Clone)]
struct App {
    host: Host,
    news: News,
}

impl Daemon {
    /// `host` names the projects and the command: see [`Host::as_daemon`].
    pub fn bind(host: Host, address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|cause| {
            err!(Io, "cannot listen on {address}: {cause}")
                .hint("Choose another address, or port 0 for any.")
        })?;
        let access = Arc::new(Access {
            token: text::random_hex(24),
            address: listener.local_addr()?,
        });
        let news = News::new();
        let for_changes = news.clone();
        let for_events = news.clone();
        let host = host
            .on_change(move || for_changes.announce_change())
            .on_event(move |event| for_events.announce(event, true));
        host.recover_sessions()?;
        Ok(Self {
            listener,
            access,
            app: App { host, news },
        })
    }

    pub fn url(&self) -> String {
        let mut address = self.access.address;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/?token={}", self.access.token)
    }

    /// Serves until the host's context is cancelled.
    pub fn serve(self) -> Result<()> {
        let host = self.app.host.clone();
        let _watcher = self.app.watch_records()?;
        let router = routes()
            .layer(axum::middleware::from_fn_with_state(
                self.access,
                access::guard,
            ))
            .with_state(self.app);
        self.listener.set_nonblocking(true)?;
        let served = super::runtime()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?.tap_io(|stream| {
                let _ = stream.set_nodelay(true);
            });
            tokio::select! {
                served = axum::serve(listener, router).into_future() => served,
                () = super::cancelled(host.context()) => Ok(()),
            }
        });
        host.shut_down();
        Ok(served?)
    }
}

impl App {
    /// Announces each change to a record, since other processes, such as the CLI, change worktrees too.
    fn watch_records(&self) -> Result<impl Watcher + use<>> {
        let news = self.news.clone();
        let failed = |cause: notify::Error| err!(Io, "cannot watch the records: {cause}");
        let announce = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| changes_a_record(&event)) {
                news.announce_change();
            }
        };
        let mut watcher = notify::recommended_watcher(announce).map_err(failed)?;
        for dir in self
            .host
            .engines(self.host.context(), None)?
            .iter()
            .flat_map(|engine| engine.store().record_dirs())
        {
            fs::create_private_dir(&dir)?;
            watcher
                .watch(&dir, notify::RecursiveMode::NonRecursive)
                .map_err(failed)?;
        }
        Ok(watcher)
    }

    /// Runs an operation, on a thread that goes on if the client hangs up.
    async fn call(self, operation: &'static Operation, params: Value) -> Result<Value> {
        let (sender, result) = tokio::sync::oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let only_looks = operation.route.is_some_and(|(method, _)| method == "GET");
            let announce = move |event| self.news.announce(event, !only_looks);
            let cx = self.host.context().clone().on_event(announce);
            let _ = sender.send(operation.call(&self.host, &cx, params));
            self.host.run_jobs();
        });
        result
            .await
            .map_err(|_| err!(Io, "the operation failed unexpectedly"))?
    }
}

fn changes_a_record(event: &notify::Event) -> bool {
    let is_json = |path: &std::path::PathBuf| path.extension().is_some_and(|end| end == "json");
    !matches!(event.kind, EventKind::Access(_)) && event.paths.iter().all(is_json)
}

type Fields = BTreeMap<String, String>;

/// The method and the path of an operation that the daemon offers.
fn route_of(operation: &Operation) -> Option<(MethodFilter, &'static str)> {
    let (method, path) = operation.route?;
    let method: Method = method.parse().ok()?;
    let filter = MethodFilter::try_from(method).ok()?;
    Some((filter, path))
}

fn routes() -> Router<App> {
    let mut router = Router::new()
        .route("/", get(page))
        .route("/events", get(events))
        .route(
            "/news",
            get(async |State(app): State<App>| Json(app.news.digest())),
        )
        .route("/openapi.json", get(async || Json(super::openapi())));
    for operation in operations() {
        let Some((method, path)) = route_of(operation) else {
            continue;
        };
        let handler = async move |State(app): State<App>,
                                  path: Result<Path<Fields>, PathRejection>,
                                  query: Result<Query<Fields>, QueryRejection>,
                                  body: Body| {
            let fields = match (path, query) {
                (Ok(Path(path)), Ok(Query(query))) => Some(query.into_iter().chain(path).collect()),
                _ => None,
            };
            let params = match params(operation, fields, body).await {
                Ok(params) => params,
                Err(error) => return failure(error),
            };
            match app.call(operation, params).await {
                Ok(result) => Json(result).into_response(),
                Err(error) => failure(error),
            }
        };
        router = router.route(path, on(method, handler));
    }
    let no_route = || err!(NotFound, "there is no such route").hint("/openapi.json lists them.");
    router
        .fallback(async move || failure(no_route()))
        .method_not_allowed_fallback(async move || {
            (StatusCode::METHOD_NOT_ALLOWED, failure(no_route()))
        })
}

/// The body's fields, with those of the query and the path on top.
async fn params(operation: &Operation, fields: Option<Fields>, body: Body) -> Result<Value> {
    let fields = fields.ok_or_else(|| err!(Usage, "the URL cannot be read"))?;
    let body = axum::body::to_bytes(body, MESSAGE_LIMIT)
        .await
        .map_err(|_| too_large())?;
    let mut params = if body.trim_ascii().is_empty() {
        json!({})
    } else {
        parse_message(&body)?
    };
    let object = params
        .as_object_mut()
        .ok_or_else(|| err!(Usage, "the body must be a JSON object"))?;
    for (name, text) in fields {
        let value = match text.parse() {
            Ok(flag) if operation.has_flag(&name) => Value::Bool(flag),
            _ => Value::String(text),
        };
        object.insert(name, value);
    }
    Ok(params)
}

fn failure(
    Error {
        code,
        message,
        hint,
        unsaved,
        ..
    }: Error,
) -> Response {
    let status =
        StatusCode::from_u16(code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (
        status,
        Json(Failure {
            error: message,
            code,
            hint,
            unsaved,
        }),
    )
        .into_response()
}

async fn events(State(app): State<App>) -> impl IntoResponse {
    let changed = || {
        sse::Event::default()
            .event("changed")
            .data(r#"{"type":"changed"}"#)
    };
    // A client that fell behind has missed something, which is all that `changed` says.
    let news = BroadcastStream::new(app.news.subscribe()).map(move |news| match news {
        Ok(Item::Activity(event)) => sse::Event::default()
            .event("activity")
            .data(json!(*event).to_string()),
        Ok(Item::Changed) | Err(_) => changed(),
    });
    Sse::new(
        tokio_stream::once(changed())
            .chain(news)
            .map(Ok::<_, Infallible>),
    )
    .keep_alive(sse::KeepAlive::default())
}

/// One document with its style and script inside. Its policy lets nothing else run or load.
async fn page() -> impl IntoResponse {
    let nonce = text::random_hex(16);
    let script = concat!(
        include_str!("page/dom.js"),
        include_str!("page/daemon.js"),
        include_str!("page/diff.js"),
        include_str!("page/lists.js"),
        include_str!("page/actions.js"),
        include_str!("page/detail.js"),
        include_str!("page/app.js")
    );
    let head = format!(
        "<style nonce={nonce}>{}</style><script type=module nonce={nonce}>{script}</script></head>",
        include_str!("page/style.css")
    );
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    (
        [(header::CONTENT_SECURITY_POLICY, policy)],
        Html(include_str!("page/index.html").replacen("</head>", &head, 1)),
    )
}
