//! A namespace's most liked subjects, from the roll-up. It is cached like a count.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::problem::Problem;
use serde::Serialize;
use tokio::time::Instant;

use crate::cache::{Aged, Cached, Fetched, MemoryTier, PendingFetch, Source, Values};
use crate::facts::Facts;
use crate::ledger::{Candidate, Order, Stretch, SumTables};
use crate::model::windows::bound_of;
use crate::model::{Policies, Window};
use crate::support::hash::HashSet;
use crate::support::tasks::spawn;
use crate::support::{Reported, StoreResult, clock, only};

pub const MOST_TOP: usize = 100;
const MEMORY_BYTES: u64 = 4 << 20;
/// How many subjects are read from each stretch of an index: at first, and at most as that doubles.
const FIRST_PAGE: usize = 32;
const LONGEST_PAGE: usize = 2_048;

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Ranked {
    #[cfg_attr(test, schema(value_type = String))]
    pub id: Id,
    pub count: u64,
    /// Only with `by=score`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<i64>,
}

impl Cached for Arc<[Ranked]> {
    const KIND: Values = Values::Large;

    fn bytes(&self) -> usize {
        self.iter().map(|entry| size_of::<Ranked>() + entry.id.as_str().len()).sum()
    }
}

#[derive(Clone, Copy)]
pub struct List {
    pub order: Order,
    /// `None` for all time.
    pub window: Option<Window>,
}

pub struct Top {
    ledger: Arc<dyn SumTables>,
    facts: Arc<Facts>,
    memory: Arc<MemoryTier<Arc<[Ranked]>>>,
}

impl Top {
    pub fn new(ledger: Arc<dyn SumTables>, facts: Arc<Facts>, policies: Policies) -> Self {
        Self { ledger, facts, memory: MemoryTier::new(COUNT, policies, MEMORY_BYTES) }
    }

    pub async fn read(&self, ns: &Namespace, list: List) -> Result<Aged<Arc<[Ranked]>>, Problem> {
        let key = [Subject { ns: ns.clone(), id: Id::parse(&format!("{:?} {:?}", list.order, list.window))? }];
        let (ns, ledger, facts) = (ns.clone(), self.ledger.clone(), self.facts.clone());
        let start = |fetches: Vec<PendingFetch<_>>| async move {
            let asked_at = Instant::now();
            let top = find(&*ledger, &ns, list, facts.weights(&ns)).await.reported("reading a top list");
            let top = top.map(|top| Fetched::new(top.into(), Source::Loader, asked_at, 0));
            fetches.into_iter().for_each(|fetch| fetch.complete(top.clone().map_err(Problem::from)));
        };
        only(self.memory.read(&key, None, |fetches| spawn(start(fetches))).await)
    }
}

/// Without weights, a subject's score is its count.
async fn find(
    ledger: &dyn SumTables,
    ns: &Namespace,
    list: List,
    weights: Option<Vec<i64>>,
) -> StoreResult<Vec<Ranked>> {
    let weights = weights.filter(|_| list.order == Order::Score);
    let order = if weights.is_some() { Order::Score } else { Order::Count };
    let rows = match list.window {
        None => ledger.top(ns, order, MOST_TOP).await?,
        Some(window) => within(ledger, ns, (order, window), weights.as_deref()).await?,
    };
    let ranked = |(id, count, worth)| Ranked { id, count, score: (list.order == Order::Score).then_some(worth) };
    Ok(rows.into_iter().map(ranked).collect())
}

/// A window's index has a stretch for each of its steps, in which subjects stand by the most that they can be worth.
/// Each is read until none further down could enter the list.
async fn within(
    ledger: &dyn SumTables,
    ns: &Namespace,
    (order, window): (Order, Window),
    weights: Option<&[i64]>,
) -> StoreResult<Vec<(Id, u64, i64)>> {
    let (now_us, mut page) = (clock::now_us(), FIRST_PAGE);
    let mut stretches = Vec::from_iter(window.ranks(now_us).map(|ranks| Stretch { ranks, after: None }));
    let (mut best, mut seen) = (BTreeSet::new(), HashSet::default());
    while !stretches.is_empty() {
        let candidates = ledger.ranked(ns, (order, window), &stretches, page).await?;
        // One that is liked meanwhile moves to another stretch, and may come twice.
        for Candidate { id, buckets, .. } in candidates.iter().filter(|candidate| seen.insert(candidate.id.clone())) {
            let tally = buckets.within(window, now_us);
            if tally.likes > 0 {
                best.insert((Reverse(weights.map_or(tally.likes, |it| tally.score(it))), id.clone(), tally.count()));
            }
        }
        while best.len() > MOST_TOP {
            best.pop_last();
        }
        let to_beat = best.last().filter(|_| best.len() == MOST_TOP);
        stretches.retain_mut(|stretch| {
            let mut read = candidates.iter().filter(|candidate| stretch.ranks.contains(&candidate.rank));
            let Some(Candidate { rank, id, .. }) = read.nth(page - 1) else { return false };
            (stretch.ranks.start, stretch.after) = (*rank, Some(id.clone()));
            to_beat.is_none_or(|(worth, last_id, _)| (Reverse(bound_of(*rank)), id) < (*worth, last_id))
        });
        page = LONGEST_PAGE.min(2 * page);
    }
    Ok(best.into_iter().map(|(Reverse(worth), id, count)| (id, count, worth)).collect())
}
