//! What has happened in the daemon, for clients that listen and for those that ask now and then.
//!
//! The page asks. A browser opens at most six connections to one server, so six tabs that each held a stream
//! would leave none for anything else.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::sync::broadcast;

use crate::Event;
use crate::sys::sync::locked;

const WARNINGS_KEPT: usize = 50;

#[derive(Clone)]
pub enum Item {
    /// Sessions or worktrees have changed. A client asks again for what it shows.
    Changed,
    Activity(Arc<Event>),
}

#[derive(Clone)]
pub struct News {
    stream: broadcast::Sender<Item>,
    digest: Arc<Mutex<Digest>>,
}

#[derive(Clone, Default, Serialize)]
pub struct Digest {
    /// How often something has changed.
    changes: u64,
    /// The last step of an operation.
    activity: Option<Event>,
    /// The latest, the oldest first.
    warnings: VecDeque<Warning>,
}

#[derive(Clone, Serialize)]
struct Warning {
    /// Counted from 1.
    number: u64,
    message: String,
}

impl News {
    pub fn new() -> Self {
        Self {
            stream: broadcast::Sender::new(256),
            digest: Arc::default(),
        }
    }

    pub fn announce_change(&self) {
        locked(&self.digest).changes += 1;
        let _ = self.stream.send(Item::Changed);
    }

    /// `is_lasting` is false for an operation that only looks, whose warnings come again at each look.
    pub fn announce(&self, event: Event, is_lasting: bool) {
        let mut digest = locked(&self.digest);
        match &event {
            _ if !is_lasting => {}
            Event::Warning { message } => {
                let number = digest.warnings.back().map_or(1, |last| last.number + 1);
                let message = message.clone();
                digest.warnings.push_back(Warning { number, message });
                if digest.warnings.len() > WARNINGS_KEPT {
                    digest.warnings.pop_front();
                }
            }
            other => digest.activity = Some(other.clone()),
        }
        let _ = self.stream.send(Item::Activity(event.into()));
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Item> {
        self.stream.subscribe()
    }

    pub fn digest(&self) -> Digest {
        locked(&self.digest).clone()
    }
}
