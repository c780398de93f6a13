//! A connection that cannot hang its caller. The drivers block for as long as a frozen server is
//! silent, so each works on a thread of its own, which can be given up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::contents::Contents;
use super::server::{
    CONNECT_LIMIT, Connect, Connected, Copied, Listed, Order, Server, Spare, Swap,
};
use crate::resource::{Review, failed};
use crate::settings::{DEFAULT_TIMEOUT, ResourceSettings};
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Error, Result};

/// A frozen server completes the TCP handshake, where the drivers' own limits end.
const LOGIN_LIMIT: Duration = CONNECT_LIMIT.saturating_mul(2);
/// A statement that takes this long makes ramet check that the server still lets anybody in.
const CHECK_AFTER: Duration = Duration::from_secs(5);
const LOOK_FOR_CANCELLATION: Duration = Duration::from_millis(20);

type Call = Box<dyn FnOnce(&mut dyn Server) + Send>;

pub struct Watched<'a> {
    worker: Worker,
    connect: Connect,
    url: DatabaseUrl,
    settings: ResourceSettings,
    cx: &'a Context,
}

/// The thread that has the connection. It ends once this is dropped and its last call has returned.
struct Worker {
    calls: Sender<Call>,
    /// Stops the programs that a call has started.
    is_given_up: Arc<AtomicBool>,
}

impl Worker {
    /// Also returns where the outcome of connecting arrives.
    fn start(connect: Connect, url: &DatabaseUrl, cx: &Context) -> (Self, Receiver<Result<()>>) {
        let (calls, queue) = mpsc::channel::<Call>();
        let (report, connected) = mpsc::channel();
        let is_given_up = Arc::new(AtomicBool::new(false));
        let cx = cx.clone().cancelled_by(is_given_up.clone());
        let url = url.clone();
        std::thread::spawn(move || match connect(&url, &cx) {
            Err(error) => drop(report.send(Err(error))),
            Ok(mut server) => {
                let _ = report.send(Ok(()));
                for call in queue {
                    call(&mut *server);
                }
            }
        });
        (Self { calls, is_given_up }, connected)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.is_given_up.store(true, Ordering::Relaxed);
    }
}

/// The answer, or `None` if there is none within `limit`.
fn wait<T>(answer: &Receiver<T>, limit: Duration, cx: &Context) -> Result<Option<T>> {
    let started = Instant::now();
    while started.elapsed() < limit {
        match answer.recv_timeout(LOOK_FOR_CANCELLATION) {
            Ok(answer) => return Ok(Some(answer)),
            Err(RecvTimeoutError::Timeout) => cx.check_cancelled()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(failed("the database driver has crashed"));
            }
        }
    }
    Ok(None)
}

fn silent(url: &DatabaseUrl) -> Error {
    failed(format!("cannot reach {url}: the server does not answer"))
        .hint("Check the server, or restart it.")
}

impl<'a> Watched<'a> {
    pub fn connect(
        connect: Connect,
        url: &DatabaseUrl,
        settings: &ResourceSettings,
        cx: &'a Context,
    ) -> Result<Self> {
        let (worker, connected) = Worker::start(connect, url, cx);
        wait(&connected, LOGIN_LIMIT, cx)?.ok_or_else(|| silent(url))??;
        Ok(Self {
            worker,
            connect,
            url: url.clone(),
            settings: settings.clone(),
            cx,
        })
    }

    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut dyn Server) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call_within(self.settings.timeout_or(DEFAULT_TIMEOUT), call)
    }

    /// For a call that reads a whole database. That takes as long as it takes, unless the user has set a limit.
    fn call_long<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut dyn Server) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call_within(self.settings.timeout_or(Duration::MAX), call)
    }

    fn call_within<T: Send + 'static>(
        &self,
        limit: Duration,
        call: impl FnOnce(&mut dyn Server) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.worker.is_given_up.load(Ordering::Relaxed) {
            return Err(silent(&self.url));
        }
        let (report, answer) = mpsc::channel();
        // If the worker is gone, the wait below says so.
        let _ = self
            .worker
            .calls
            .send(Box::new(move |server| drop(report.send(call(server)))));
        let waited = self.watch(&answer, limit);
        // Later calls would queue behind the one that hangs.
        self.worker
            .is_given_up
            .store(waited.is_err(), Ordering::Relaxed);
        waited?
    }

    fn watch<T>(&self, answer: &Receiver<T>, limit: Duration) -> Result<T> {
        let started = Instant::now();
        loop {
            let left = limit.saturating_sub(started.elapsed());
            if let Some(answer) = wait(answer, left.min(CHECK_AFTER), self.cx)? {
                return Ok(answer);
            }
            if started.elapsed() >= limit {
                let limit = humantime::format_duration(limit);
                return Err(failed(format!(
                    "the server of {} has not finished within {limit}",
                    self.url
                ))
                .hint("Check the server, or raise the resource's `timeout`."));
            }
            // A refusal, as for too many clients, is an answer too.
            let (_probe, connected) = Worker::start(self.connect, &self.url, self.cx);
            if wait(&connected, LOGIN_LIMIT, self.cx)?.is_none() {
                return answer.try_recv().map_err(|_| silent(&self.url));
            }
        }
    }
}

impl Server for Watched<'_> {
    fn exists(&mut self, database: &str) -> Result<bool> {
        let database = database.to_owned();
        self.call(move |server| server.exists(&database))
    }

    fn is_sealed(&mut self, database: &str) -> Result<bool> {
        let database = database.to_owned();
        self.call(move |server| server.is_sealed(&database))
    }

    fn size(&mut self, database: &str) -> Result<u64> {
        let database = database.to_owned();
        self.call(move |server| server.size(&database))
    }

    fn list(&mut self, containing: &str) -> Result<Vec<Listed>> {
        let containing = containing.to_owned();
        self.call(move |server| server.list(&containing))
    }

    fn create_empty(&mut self, database: &str, like: &str, note: &str) -> Result<()> {
        let database = database.to_owned();
        let like = like.to_owned();
        let note = note.to_owned();
        self.call(move |server| server.create_empty(&database, &like, &note))
    }

    fn set_note(&mut self, database: &str, note: &str) -> Result<()> {
        let database = database.to_owned();
        let note = note.to_owned();
        self.call(move |server| server.set_note(&database, &note))
    }

    fn copy(&mut self, order: &Order) -> Result<Copied> {
        let order = order.to_owned();
        self.call_long(move |server| server.copy(&order))
    }

    fn catch_up(&mut self, order: &Order, spare: &Spare) -> Result<Option<Copied>> {
        let order = order.to_owned();
        let spare = spare.to_owned();
        self.call_long(move |server| server.catch_up(&order, &spare))
    }

    fn swap(&mut self, swap: &Swap) -> Result<bool> {
        let swap = swap.to_owned();
        self.call(move |server| server.swap(&swap))
    }

    fn open(&mut self, database: &str) -> Result<()> {
        let database = database.to_owned();
        self.call(move |server| server.open(&database))
    }

    fn review(&mut self, database: &str, made_with: &Contents, source: &str) -> Result<Review> {
        let database = database.to_owned();
        let made_with = made_with.to_owned();
        let source = source.to_owned();
        self.call_long(move |server| server.review(&database, &made_with, &source))
    }

    fn end_statements(&mut self, naming: &str) -> Result<()> {
        let naming = naming.to_owned();
        self.call(move |server| server.end_statements(&naming))
    }

    fn drop_database(&mut self, database: &str) -> Result<()> {
        let database = database.to_owned();
        self.call(move |server| server.drop_database(&database))
    }

    fn connected(&mut self) -> Result<Connected> {
        self.call(|server| server.connected())
    }

    fn diagnose(&mut self, source: &str) -> Result<()> {
        let source = source.to_owned();
        self.call(move |server| server.diagnose(&source))
    }
}
