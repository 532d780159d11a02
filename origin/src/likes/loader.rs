//! Brings slices from the Ledger into the LiveTier, which holds only those that were used lately.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use parking_lot::Mutex;
use seawall_shared::ids::User;
use tokio::sync::Semaphore;

use crate::ledger::{LikeTable, Purpose};
use crate::live::{Fence, LiveLikes, Page};
use crate::model::{Slice, SliceChanges};
use crate::support::batcher::{Batcher, Bounds, OVERDUE_AFTER};
use crate::support::hash::HashSet;
use crate::support::tasks::spawn;
use crate::support::{Reported, StoreResult};

/// A slice with at most this many members is loaded while its first request waits.
const SMALL_MEMBERS: u64 = 128;
const SLICES_PER_QUERY: usize = 256;
/// One script call merges a page in about a millisecond, so Redis is never blocked.
const PAGE_ROWS: usize = 500;
/// A slice of more than one page is worth loading once it is used this often, with no pause as long as `BUSY_WINDOW`.
const BUSY_TOUCHES: u32 = 8;
const BUSY_WINDOW: Duration = Duration::from_secs(10);
const LARGE_LOADS_AT_ONCE: usize = 2;
const LARGE_LOADS_WAITING: usize = 1_024;

#[derive(Clone)]
pub struct Loader {
    inner: Arc<Inner>,
    warming: Arc<Batcher<Slice>>,
}

struct Inner {
    live: Arc<dyn LiveLikes>,
    ledger: Arc<dyn LikeTable>,
    touches: Cache<Slice, u32>,
    large: Mutex<HashSet<Slice>>,
    large_turns: Semaphore,
}

impl Loader {
    pub fn new(live: Arc<dyn LiveLikes>, ledger: Arc<dyn LikeTable>) -> Self {
        let inner = Arc::new(Inner {
            live,
            ledger,
            touches: Cache::builder().max_capacity(4_096).time_to_live(BUSY_WINDOW).build(),
            large: Mutex::default(),
            large_turns: Semaphore::new(LARGE_LOADS_AT_ONCE),
        });
        let bounds = Bounds {
            batch_weight: SLICES_PER_QUERY,
            queue_weight: 8_192,
            batches_at_once: 1,
            overdue_after: OVERDUE_AFTER,
        };
        let warming = Batcher::new(bounds, {
            let inner = inner.clone();
            move |slices| {
                let inner = inner.clone();
                async move { _ = inner.load(slices).await }
            }
        });
        Self { inner, warming }
    }

    /// Loads the small slices now, and the busy large ones in the background. Fails only if the Ledger does.
    pub async fn load(&self, slices: Vec<Slice>) -> StoreResult<()> {
        self.inner.load(slices).await
    }

    /// The same, with nobody waiting. It is dropped under overload; the next reader asks again.
    pub fn warm(&self, slice: Slice) {
        _ = self.warming.push(slice, 1);
    }
}

impl Inner {
    async fn load(self: &Arc<Self>, mut wanted: Vec<Slice>) -> StoreResult<()> {
        // By lane, since a chunk costs the LiveTier one call for each lane in it.
        wanted.sort_unstable_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
        wanted.dedup();
        for wanted in wanted.chunks(SLICES_PER_QUERY) {
            self.load_together(wanted).await.reported("loading likes")?;
        }
        Ok(())
    }

    async fn load_together(self: &Arc<Self>, wanted: &[Slice]) -> StoreResult<()> {
        let fences = wanted.iter().zip(self.live.open(wanted).await);
        let (unloaded, fences): (Vec<_>, Vec<_>) =
            fences.filter_map(|(slice, fence)| Some((slice, fence.ok()??))).unzip();
        if unloaded.is_empty() {
            return Ok(());
        }
        let mut sizes = self.ledger.small_slices(Purpose::Likes, &unloaded, SMALL_MEMBERS).await?;
        let mut pages = Vec::new();
        for (key, fence) in unloaded.into_iter().zip(fences) {
            let size = sizes.remove(key).unwrap_or_default();
            if size.members <= SMALL_MEMBERS {
                pages.push(Page {
                    rows: SliceChanges { subject: key.0.clone(), lane: key.1, changes: size.rows },
                    fence,
                    next: None,
                });
            } else if size.members <= PAGE_ROWS as u64 || self.touch(key) >= BUSY_TOUCHES {
                self.load_in_background(key);
            }
        }
        self.live.load(&pages).await;
        Ok(())
    }

    fn touch(&self, key: &Slice) -> u32 {
        self.touches
            .entry_by_ref(key)
            .and_upsert_with(|seen| seen.map_or(0, |seen| *seen.value()).saturating_add(1))
            .into_value()
    }

    fn load_in_background(self: &Arc<Self>, key: &Slice) {
        let mut large = self.large.lock();
        if large.len() < LARGE_LOADS_WAITING && large.insert(key.clone()) {
            let (this, key) = (self.clone(), key.clone());
            spawn(async move {
                let _turn = this.large_turns.acquire().await;
                _ = this.load_in_pages(&key).await.reported("loading a large subject");
                this.large.lock().remove(&key);
            });
        }
    }

    /// Goes on from wherever the head's cursor stands, and stops when another origin gets ahead.
    async fn load_in_pages(&self, key: &Slice) -> StoreResult<()> {
        let mut next_fence = self.live.open(std::slice::from_ref(key)).await.pop().transpose()?.flatten();
        while let Some(fence) = next_fence {
            let (subject, lane) = key.clone();
            let changes = self.ledger.page(key, User::from_key(&fence.cursor).ok().as_ref(), PAGE_ROWS).await?;
            let next = changes.get(PAGE_ROWS - 1).map(|last| last.user.key().to_owned());
            next_fence = next.clone().map(|cursor| Fence { token: fence.token.clone(), cursor });
            let page = Page { rows: SliceChanges { subject, lane, changes }, fence, next };
            if self.live.load(&[page]).await.pop().transpose()? != Some(true) {
                break;
            }
        }
        Ok(())
    }
}
