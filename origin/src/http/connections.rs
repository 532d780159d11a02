//! Keeps count of a port's connections. When there is no room, one that is idle or slow makes way for a new one.
//!
//! A connection is *idle* whenever none of its requests is being handled: also while it trickles headers in, or
//! does not read its reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

const FIRST_REQUEST_SECONDS: u64 = 10;
/// Longer than load balancers keep theirs, so that it is they who close.
const KEEP_ALIVE_SECONDS: u64 = 120;
/// One that has been served is not closed for room until it has been idle this long.
const GRACE_SECONDS: u64 = 2;
const BUSY: u64 = u64::MAX;

pub struct Connections {
    most: usize,
    open: Mutex<HashMap<u64, Arc<State>>>,
    next_id: AtomicU64,
    /// Seconds since the start, which is exact enough and costs a request no look at the clock.
    now: AtomicU64,
}

struct State {
    idle_since: AtomicU64,
    was_served: AtomicBool,
    close: Notify,
}

pub struct Connection {
    id: u64,
    state: Arc<State>,
    all: Arc<Connections>,
}

impl Connections {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, open: Mutex::default(), next_id: AtomicU64::new(0), now: AtomicU64::new(0) })
    }

    /// `None` if every connection is in use.
    pub fn admit(self: &Arc<Self>) -> Option<Connection> {
        let (mut open, now) = (self.open.lock(), self.now.load(Relaxed));
        if open.len() >= self.most {
            let spare = open.iter().filter_map(|(id, state)| {
                let (idle_seconds, was_served) =
                    (now.checked_sub(state.idle_since.load(Relaxed))?, state.was_served.load(Relaxed));
                (!was_served || idle_seconds >= GRACE_SECONDS).then_some((std::cmp::Reverse(idle_seconds), *id))
            });
            let (_, id) = spare.min()?;
            open.remove(&id)?.close.notify_one();
        }
        let state = Arc::new(State { idle_since: now.into(), was_served: false.into(), close: Notify::new() });
        let id = self.next_id.fetch_add(1, Relaxed);
        open.insert(id, state.clone());
        Some(Connection { id, state, all: self.clone() })
    }

    pub async fn close_idle(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = self.now.fetch_add(1, Relaxed) + 1;
            for state in self.open.lock().values() {
                let limit = if state.was_served.load(Relaxed) { KEEP_ALIVE_SECONDS } else { FIRST_REQUEST_SECONDS };
                if now.saturating_sub(state.idle_since.load(Relaxed)) > limit {
                    state.close.notify_one();
                }
            }
        }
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

    pub async fn must_close(&self) {
        self.state.close.notified().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.all.open.lock().remove(&self.id);
    }
}
