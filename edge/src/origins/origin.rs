//! One origin: whether it works, and what its clock says.

use std::cell::Cell;
use std::rc::Rc;

use seawall_shared::problem::Problem;
use seawall_shared::wire::{CLOCK_HEADER, LIKES_PATH, LikeBatch};

use super::clock::Clock;
use super::messages::{refusal, to_json};
use super::retries::RetryBudget;
use crate::batcher::no_answer;
use crate::platform::{Call, Fetched, now_ms};

pub const PROBE_MS: u64 = 1_000;
/// How often a failing origin is probed while there is traffic.
pub const PROBE_GAP_MS: u64 = 3_000;
/// A call that fails sooner than this may only have met an idle connection as it closed.
const AT_ONCE_MS: u64 = 250;
/// For how long after a call to an origin has failed the retries sent to it are paid for.
const TROUBLE_MS: u64 = 5_000;

pub struct Origin {
    pub url: String,
    /// Its place in the settings.
    pub region: usize,
    pub authorization: String,
    /// Set while the origin is failing.
    pub next_probe_ms: Cell<Option<u64>>,
    pub clock: Clock,
    troubled_until_ms: Cell<u64>,
    retries: Rc<RetryBudget>,
}

impl Origin {
    pub fn new(url: String, region: usize, authorization: String, retries: Rc<RetryBudget>) -> Self {
        Self {
            url,
            region,
            authorization,
            next_probe_ms: Cell::new(None),
            clock: Clock::default(),
            troubled_until_ms: Cell::new(0),
            retries,
        }
    }

    /// Whether a call that has failed, here or elsewhere, may be sent here. That is free while this origin shows no
    /// trouble, since all the calls that were waiting for a dead origin need another at the same moment.
    pub fn admit_retry(&self) -> bool {
        (!self.is_failing() && now_ms() >= self.troubled_until_ms.get()) || self.retries.spend()
    }

    pub fn note_trouble(&self) {
        self.troubled_until_ms.set(now_ms() + TROUBLE_MS);
    }

    pub fn is_failing(&self) -> bool {
        self.next_probe_ms.get().is_some()
    }

    pub fn mark_failing(&self) {
        self.note_trouble();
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
    pub async fn send_repeatable(&self, call: &Call<'_>, timeout_ms: u64) -> Option<Fetched> {
        let started_ms = now_ms();
        match call.send(&self.url, timeout_ms).await {
            None if now_ms() < started_ms + AT_ONCE_MS && self.admit_retry() => call.send(&self.url, timeout_ms).await,
            fetched => fetched,
        }
    }

    pub fn learn_clock(&self, fetched: &Fetched) -> Option<u64> {
        fetched.number(CLOCK_HEADER).inspect(|&origin_ms| self.clock.learn(origin_ms, fetched.sent_ms, now_ms()))
    }

    /// Sends an empty batch, which shows whether the origin is there and what its clock says.
    pub async fn probe(&self) -> Result<(), Problem> {
        const DAY_MS: u64 = 24 * 60 * 60_000;
        let deadline_ms = now_ms() + DAY_MS;
        let json = to_json(&LikeBatch { deadline_ms, made_by_ms: None, knows_reactions: true, clicks: Vec::new() })?;
        let call = Call {
            path: LIKES_PATH,
            headers: &[("authorization", &self.authorization)],
            json: Some(&json),
            room: None,
        };
        match self.send_repeatable(&call, PROBE_MS).await {
            Some(fetched) if self.learn_clock(&fetched).is_some() && fetched.status == 200 => {
                self.mark_working();
                Ok(())
            }
            fetched => {
                self.mark_failing();
                Err(fetched.as_ref().map_or_else(no_answer, refusal))
            }
        }
    }
}
