//! Compares cached items with their sources, and mends those that are stale.
//!
//! The origins take turns, each with the items that it has read. An item that differs from its row is only a suspect,
//! since its invalidation may be on the way. It is stale if the same copy is still in Redis after the bound.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use seawall_shared::freshness::ITEM;
use seawall_shared::ids::{Id, Namespace, Subject};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Items, one_row_each};
use crate::cache::Held;
use crate::ledger::{JobTable, Run, exclusively};
use crate::support::hash::HashMap;
use crate::support::{Reported, StoreResult, grouped};

const JOB: &str = "audit";
/// A turn lasts at least this long, which bounds the rate however many origins there are.
const TURN: Duration = Duration::from_secs(1);
const ITEMS_PER_TURN: usize = 32;
const MOST_SUSPECTS: usize = 256;

/// By all the origins, since the deployment began.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Audit {
    pub checked: u64,
    /// Each has been invalidated, and named in an origin's log.
    pub stale: u64,
}

impl Audit {
    pub async fn read(jobs: &dyn JobTable) -> StoreResult<Self> {
        Ok(jobs.last_run(JOB).await?.and_then(|run| serde_json::from_str(&run.report).ok()).unwrap_or_default())
    }
}

pub struct Auditor {
    items: Arc<Items>,
    suspects: VecDeque<Suspect>,
}

struct Suspect {
    held: Held,
    /// When its row was known to differ.
    since: Instant,
}

impl Auditor {
    pub fn new(items: Arc<Items>) -> Self {
        Self { items, suspects: VecDeque::new() }
    }

    pub async fn run(mut self) {
        let items = self.items.clone();
        loop {
            sleep(TURN / 2).await;
            if !items.cache.sample().is_empty() {
                // Origins that asked in step would never let the last one have a turn.
                sleep(TURN.mul_f64(fastrand::f64())).await;
                let turn = async { tokio::join!(self.take_turn(), sleep(TURN)).0 };
                _ = exclusively(&*items.ledger, JOB, turn).await.reported("auditing items");
            }
        }
    }

    async fn take_turn(&mut self) -> StoreResult<()> {
        let items = self.items.clone();
        let mut audit = Audit::read(&*items.ledger).await?;
        audit.stale += self.settle_suspects().await?;

        let subjects = items.cache.sample().next(ITEMS_PER_TURN);
        for (ns, subjects) in grouped(subjects.into_iter().map(|subject| (subject.ns.clone(), subject))) {
            let held = items.cache.peek(&subjects).await;
            let checked = held.len() as u64;
            let Ok(differing) = self.differing(&ns, held).await.reported("auditing items") else { continue };
            audit.checked += checked;
            for held in differing {
                let is_new = !self.suspects.iter().any(|suspect| suspect.held.is_same_copy(&held));
                if is_new && self.suspects.len() < MOST_SUSPECTS {
                    self.suspects.push_back(Suspect { held, since: Instant::now() });
                }
            }
        }
        let (started_us, report) = (items.ledger.now_us().await?, serde_json::json!(audit).to_string());
        items.ledger.record_run(JOB, Run { started_us, report }).await
    }

    /// Looks again at those whose bound has passed, and returns how many were stale.
    async fn settle_suspects(&mut self) -> StoreResult<u64> {
        let is_due = |suspect: &Suspect| {
            let source_lag = self.items.policies.of(&suspect.held.subject.ns).source_lag;
            suspect.since.elapsed() > Duration::from_millis(ITEM.bound_ms) + source_lag
        };
        let (due, waiting): (VecDeque<_>, _) = std::mem::take(&mut self.suspects).into_iter().partition(is_due);
        self.suspects = waiting;
        let mut stale = 0;
        for (ns, earlier) in grouped(due.into_iter().map(|Suspect { held, .. }| (held.subject.ns.clone(), held))) {
            let subjects: Vec<Subject> = earlier.iter().map(|held| held.subject.clone()).collect();
            let mut held = self.items.cache.peek(&subjects).await;
            held.retain(|held| earlier.iter().any(|earlier| earlier.is_same_copy(held)));
            let Ok(differing) = self.differing(&ns, held).await.reported("auditing items") else { continue };
            let ids: Vec<Id> = differing.into_iter().map(|held| held.subject.id).collect();
            for id in &ids {
                tracing::warn!(namespace = %ns, id = id.as_str(), "a cached item was stale, and is being invalidated");
            }
            stale += ids.len() as u64;
            self.items.invalidate(&ns, ids).await?;
        }
        Ok(stale)
    }

    async fn differing(&self, ns: &Namespace, mut held: Vec<Held>) -> StoreResult<Vec<Held>> {
        let Some(source) = self.items.sources.load().get(ns).cloned() else { return Ok(Vec::new()) };
        let ids = Vec::from_iter(held.iter().map(|held| held.subject.id.clone()));
        let rows = HashMap::from_iter(one_row_each(ns, source.look_up(&ids).await?));
        held.retain(|held| {
            let row = rows.get(&held.subject.id).map(Result::as_ref);
            row != held.item.as_ref().map(|item| Ok(item.body()))
        });
        Ok(held)
    }
}
