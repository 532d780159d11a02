//! Keeps count of a port's connections. When there is no room, one that is idle or slow makes way for a new one.
//!
//! A connection is *idle* whenever none of its requests is being handled: also while it trickles headers in,
//! keeps its handler waiting for a body, or does not read its reply.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use seawall_shared::problem::Problem;
use tokio::sync::Notify;

use crate::support::hash::HashMap;

const FIRST_REQUEST_SECONDS: u64 = 10;
/// One that has been served is not closed for room until it has been idle this long.
const GRACE_SECONDS: u64 = 2;
/// A body makes progress with every so many bytes, so a trickle makes none.
const PROGRESS_BYTES: usize = 1 << 10;
const BUSY: u64 = u64::MAX;
const LARGE_REPLY_BYTES: u64 = 64 << 10;
/// Of large replies that their clients have not taken yet. Above this, further ones are refused and slow readers closed.
const MOST_UNSENT_BYTES: usize = 64 << 20;

pub struct Connections {
    most: usize,
    open: Mutex<HashMap<u64, Arc<State>>>,
    next_id: AtomicU64,
    unsent_bytes: AtomicUsize,
    /// Seconds since the start, which is exact enough and costs a request no look at the clock.
    now: AtomicU64,
}

struct State {
    idle_since: AtomicU64,
    was_served: AtomicBool,
    awaits_body: AtomicBool,
    made_progress: AtomicBool,
    unsent_bytes: AtomicUsize,
    close: Notify,
}

pub struct Connection {
    id: u64,
    state: Arc<State>,
    all: Arc<Connections>,
}

impl Connections {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, open: Mutex::default(), next_id: 0.into(), unsent_bytes: 0.into(), now: 0.into() })
    }

    /// `None` if every connection is in use.
    pub fn admit(self: &Arc<Self>) -> Option<Connection> {
        let (mut open, now) = (self.open.lock(), self.now.load(Relaxed));
        if open.len() >= self.most {
            let spare = open.iter().filter_map(|(id, state)| {
                let idle_seconds = now.checked_sub(state.idle_since.load(Relaxed))?;
                let is_lively = idle_seconds < GRACE_SECONDS
                    && (state.was_served.load(Relaxed) || state.made_progress.load(Relaxed));
                // A body that is arriving goes last, but it can go: otherwise slow senders could keep everyone out.
                let rank = (is_lively, std::cmp::Reverse(idle_seconds), *id);
                (!is_lively || state.awaits_body.load(Relaxed)).then_some(rank)
            });
            let (.., id) = spare.min()?;
            open.remove(&id)?.close.notify_one();
        }
        let state = Arc::new(State {
            idle_since: now.into(),
            was_served: false.into(),
            awaits_body: false.into(),
            made_progress: false.into(),
            unsent_bytes: 0.into(),
            close: Notify::new(),
        });
        let id = self.next_id.fetch_add(1, Relaxed);
        open.insert(id, state.clone());
        Some(Connection { id, state, all: self.clone() })
    }

    /// `idle_timeout` is for a connection that has been served.
    pub async fn close_idle(&self, idle_timeout: Duration) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = self.now.fetch_add(1, Relaxed) + 1;
            let needs_memory = self.holds_too_much();
            // A body has a time limit of its own, which ends in a reply.
            for state in self.open.lock().values().filter(|state| !state.awaits_body.load(Relaxed)) {
                let limit = match state.was_served.load(Relaxed) {
                    true if needs_memory && state.unsent_bytes.load(Relaxed) > 0 => GRACE_SECONDS,
                    true => idle_timeout.as_secs(),
                    false => FIRST_REQUEST_SECONDS,
                };
                if now.saturating_sub(state.idle_since.load(Relaxed)) > limit {
                    state.close.notify_one();
                }
            }
        }
    }

    fn holds_too_much(&self) -> bool {
        self.unsent_bytes.load(Relaxed) >= MOST_UNSENT_BYTES
    }
}

impl Connection {
    pub async fn while_busy<T>(&self, handle: impl Future<Output = T>) -> T {
        self.state.idle_since.store(BUSY, Relaxed);
        let reply = handle.await;
        self.state.was_served.store(true, Relaxed);
        self.state.idle_since.store(self.all.now.load(Relaxed), Relaxed);
        reply
    }

    /// The connection is idle from when the handler first has to wait for this body until it lets go of it.
    pub fn watch_body(&self, body: Body) -> Body {
        if body.is_end_stream() {
            return body;
        }
        Body::new(Awaited { body, bytes_since_progress: 0, state: self.state.clone(), all: self.all.clone() })
    }

    /// Counts a large reply until the client has taken it.
    pub fn admit_reply(&self, reply: Response) -> Result<Response, Problem> {
        let length = reply.body().size_hint().lower();
        if length < LARGE_REPLY_BYTES {
            return Ok(reply);
        }
        if self.all.holds_too_much() {
            return Err(Problem::unavailable("the origin is sending too much at once"));
        }
        let (state, all) = (self.state.clone(), self.all.clone());
        let count = move |bytes| Bytes::from_owner(Unsent::new(bytes, state.clone(), all.clone()));
        let mut reply = reply.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&count))));
        reply.headers_mut().insert(CONTENT_LENGTH, length.into());
        Ok(reply)
    }

    pub async fn must_close(&self) {
        self.state.close.notified().await;
    }

    /// Whether it lost its place to a newer connection before it had any reply.
    pub fn was_crowded_out(&self) -> bool {
        !self.state.was_served.load(Relaxed) && !self.all.open.lock().contains_key(&self.id)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.all.open.lock().remove(&self.id);
    }
}

/// A request's body, which tells its connection how it is coming along.
struct Awaited {
    body: Body,
    bytes_since_progress: usize,
    state: Arc<State>,
    all: Arc<Connections>,
}

impl HttpBody for Awaited {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        let Self { bytes_since_progress, state, all, .. } = &mut *self;
        match &polled {
            Poll::Pending if !state.awaits_body.swap(true, Relaxed) => {
                state.idle_since.store(all.now.load(Relaxed), Relaxed)
            }
            Poll::Ready(Some(Ok(frame))) if state.awaits_body.load(Relaxed) => {
                *bytes_since_progress += frame.data_ref().map_or(0, Bytes::len);
                if *bytes_since_progress >= PROGRESS_BYTES {
                    *bytes_since_progress = 0;
                    state.made_progress.store(true, Relaxed);
                    state.idle_since.store(all.now.load(Relaxed), Relaxed);
                }
            }
            _ => {}
        }
        polled
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if self.state.awaits_body.swap(false, Relaxed) {
            self.state.idle_since.store(BUSY, Relaxed);
        }
    }
}

/// A reply's bytes, which hyper drops once it has written the last of them.
struct Unsent {
    bytes: Bytes,
    state: Arc<State>,
    all: Arc<Connections>,
}

impl Unsent {
    fn new(bytes: Bytes, state: Arc<State>, all: Arc<Connections>) -> Self {
        state.unsent_bytes.fetch_add(bytes.len(), Relaxed);
        all.unsent_bytes.fetch_add(bytes.len(), Relaxed);
        Self { bytes, state, all }
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.state.unsent_bytes.fetch_sub(self.bytes.len(), Relaxed);
        self.all.unsent_bytes.fetch_sub(self.bytes.len(), Relaxed);
    }
}
