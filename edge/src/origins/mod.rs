//! The origins: which to ask, and what is known of each.

mod clock;
mod likes;
mod reads;

use std::cell::Cell;
use std::rc::Rc;

use seawall_shared::problem::Problem;
use seawall_shared::wire::Results;
use serde::de::DeserializeOwned;

use self::clock::Clock;
pub use self::likes::Likes;
pub use self::reads::{Counts, OwnLikes, READ_BUDGET_MS, READ_MS, read};
use crate::batcher::Answers;
use crate::isolate::Scope;
use crate::platform::{Call, Fetched, now_ms};

/// How many origins one call tries, which keeps a request within its subrequests.
const TRIES: usize = 3;
/// How often a failing origin is probed while there is traffic.
const PROBE_GAP_MS: u64 = 3_000;
/// A call that fails sooner than this may only have met an idle connection as it closed.
const AT_ONCE_MS: u64 = 250;

pub struct Origins(Vec<Rc<Origin>>);

struct Origin {
    url: String,
    /// Set while the origin is failing.
    next_probe_ms: Cell<Option<u64>>,
    clock: Clock,
}

impl Origins {
    pub fn new(urls: &[String]) -> Self {
        let origin =
            |url: &String| Origin { url: url.clone(), next_probe_ms: Cell::new(None), clock: Clock::default() };
        Self(urls.iter().map(origin).map(Rc::new).collect())
    }

    /// The origins to try: as listed, with the failing ones last. Those come back through a probe in the
    /// background, so that no client waits to find out whether one is still frozen.
    fn in_turn(&self, scope: &Scope) -> Vec<Rc<Origin>> {
        let now_ms = now_ms();
        let is_due = |origin: &&Rc<Origin>| origin.next_probe_ms.get().is_some_and(|due_ms| due_ms <= now_ms);
        if let Some(origin) = self.0.iter().filter(is_due).min_by_key(|origin| origin.next_probe_ms.get()).cloned() {
            origin.next_probe_ms.set(Some(now_ms + PROBE_GAP_MS));
            scope.spawn(|scope| async move { drop(likes::probe(&scope, &origin).await) });
        }
        let (working, failing): (Vec<_>, Vec<_>) = self.0.iter().partition(|origin| !origin.is_failing());
        working.into_iter().chain(failing).take(TRIES).cloned().collect()
    }
}

impl Origin {
    fn is_failing(&self) -> bool {
        self.next_probe_ms.get().is_some()
    }

    fn mark_failing(&self) {
        if self.next_probe_ms.replace(Some(now_ms() + PROBE_GAP_MS)).is_none() {
            worker::console_warn!("the origin {} is failing", self.url);
        }
    }

    fn mark_working(&self) {
        if self.next_probe_ms.take().is_some() {
            worker::console_log!("the origin {} works again", self.url);
        }
    }

    /// For calls that change nothing.
    async fn send_repeatable(&self, call: &Call<'_>, timeout_ms: u64) -> Option<Fetched> {
        let started_ms = now_ms();
        match call.send(&self.url, timeout_ms).await {
            None if now_ms() < started_ms + AT_ONCE_MS => call.send(&self.url, timeout_ms).await,
            fetched => fetched,
        }
    }
}

pub fn no_answer() -> Problem {
    Problem::unavailable("the origin did not answer")
}

/// What the client is told when the origin refused one of the edge's own calls as a whole. That is never the
/// client's fault, so it is always a 503.
pub fn refusal(fetched: &Fetched) -> Problem {
    match (fetched.status, fetched.json::<Problem>()) {
        (401 | 403, Some(problem)) => Problem::unavailable(format!("the origin refused SERVICE_TOKEN: {problem}")),
        (_, Some(problem)) => Problem::unavailable(problem.detail),
        (status, None) => Problem::unavailable(format!("the origin gave an unreadable reply with status {status}")),
    }
}

fn answers<T: DeserializeOwned>(fetched: &Fetched, entries: usize) -> Answers<T> {
    match fetched.json::<Results<T>>() {
        Some(Results { results }) if fetched.status == 200 && results.len() == entries => Ok(results),
        _ => Err(refusal(fetched)),
    }
}

fn to_json(message: &impl serde::Serialize) -> Result<String, Problem> {
    serde_json::to_string(message).map_err(|error| Problem::new(500, error.to_string()))
}
