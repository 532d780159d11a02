//! Which origin to ask, and which next.

use std::rc::Rc;

use seawall_shared::problem::Problem;

use super::messages::refusal;
use super::origin::{Origin, PROBE_GAP_MS};
use super::retries::RetryBudget;
use crate::batcher::no_answer;
use crate::geography::Place;
use crate::platform::{Call, Context, Fetched, now_ms};
use crate::settings::Region;

/// How many origins one call tries, which keeps a request within its subrequests.
const TRIES: usize = 3;
/// An origin answers a read in less, even while its own tiers are down.
pub const READ_MS: u64 = 2_000;
/// Enough for a frozen origin and then a slow one.
pub const READ_BUDGET_MS: u64 = 2 * READ_MS + 100;

/// Every origin, in the order in which one region's users try them.
pub struct Origins {
    all: Vec<Rc<Origin>>,
    retries: Rc<RetryBudget>,
    /// The `Authorization` header of the edge's own calls.
    pub authorization: String,
}

impl Origins {
    /// One for each region. Its own origins come first, and then those of the regions nearest to it.
    pub fn of_each(regions: &[Region], authorization: &str) -> Vec<Self> {
        let retries = Rc::new(RetryBudget::new());
        let origins = Vec::from_iter(regions.iter().enumerate().map(|(number, region)| {
            let origin = |url: &String| Origin::new(url.clone(), number, authorization.into(), Rc::clone(&retries));
            Vec::from_iter(region.urls.iter().map(origin).map(Rc::new))
        }));
        let places = Vec::from_iter(regions.iter().map(|region| region.place));
        let from = |place: &Place| Self {
            all: place.by_distance(&places).into_iter().flat_map(|number| origins[number].clone()).collect(),
            retries: Rc::clone(&retries),
            authorization: authorization.into(),
        };
        places.iter().map(from).collect()
    }

    /// The origins to try: as listed, with the failing ones last. Those come back through a probe in the
    /// background, so that no client waits to find out whether one is still frozen. Each but the first is a
    /// retry, and is left out if the budget does not allow it when its turn comes.
    pub fn in_turn(&self, context: &Context) -> impl Iterator<Item = &Rc<Origin>> {
        self.retries.earn();
        let now_ms = now_ms();
        let is_due = |origin: &&Rc<Origin>| origin.next_probe_ms.get().is_some_and(|due_ms| due_ms <= now_ms);
        if let Some(origin) = self.all.iter().filter(is_due).min_by_key(|origin| origin.next_probe_ms.get()).cloned() {
            origin.next_probe_ms.set(Some(now_ms + PROBE_GAP_MS));
            context.spawn(|_| async move { drop(origin.probe().await) });
        }
        let (mut working, failing): (Vec<_>, Vec<_>) = self.all.iter().partition(|origin| !origin.is_failing());
        // A region's origins share their stores, so the last try is for another region.
        if let Some(abroad) = working.iter().position(|origin| origin.region != working[0].region) {
            working.swap(abroad, abroad.min(TRIES - 1));
        }
        let tries = working.into_iter().chain(failing).take(TRIES).enumerate();
        tries.filter(|(place, origin)| *place == 0 || origin.admit_retry()).map(|(_, origin)| origin)
    }

    /// For a call that changes nothing: the first reply that is not a server's error.
    pub async fn read(&self, context: &Context, call: &Call<'_>, until_ms: u64) -> Result<Fetched, Problem> {
        let mut problem = no_answer();
        let mut origins = self.in_turn(context);
        while let left_ms = until_ms.saturating_sub(now_ms())
            && left_ms >= READ_MS / 2
            && let Some(origin) = origins.next()
        {
            match origin.send_repeatable(call, left_ms.min(READ_MS)).await {
                Some(fetched) if fetched.status < 500 => return Ok(fetched),
                Some(fetched) => {
                    // The origin's own 503 may concern this key alone. Anything else comes from a proxy before it.
                    if fetched.json::<Problem>().is_none() {
                        origin.mark_failing();
                    }
                    origin.note_trouble();
                    problem = refusal(&fetched);
                }
                None => origin.mark_failing(),
            }
        }
        Err(problem)
    }
}
