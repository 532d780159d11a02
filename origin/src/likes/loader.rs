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
use crate::support::batcher::{Batcher, Bounds, MOST_STALL, OVERDUE_AFTER};
use crate::support::hash::{HashMap, HashSet};
use crate::support::tasks::spawn;
use crate::support::{Reported, StoreResult};

/// A slice with at most this many members is loaded while its first request waits.
const SMALL_MEMBERS: u64 = 128;
const SLICES_PER_QUERY: usize = 512;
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
            most_stall: MOST_STALL,
            overdue_after: OVERDUE_AFTER,
        };
        let warming = Batcher::new(bounds, {
            let inner = inner.clone();
            move |slices| {
                let inner = inner.clone();
                async move { _ = inner.warm(slices).await }
            }
        });
        Self { inner, warming }
    }

    /// Loads the small slices now, and the busy large ones in the background. Fails only if the Ledger does.
    ///
    /// Returns those of which the Ledger has nothing. They need no call of their own, since the like that is about to be
    /// offered with the fence loads them.
    pub async fn load(&self, mut opened: Vec<(Slice, Fence)>) -> StoreResult<HashMap<Slice, Fence>> {
        // By lane, since a chunk costs the LiveTier one call for each lane in it.
        opened.sort_by(|(a, _), (b, _)| (a.1, &a.0).cmp(&(b.1, &b.0)));
        opened.dedup_by(|(a, _), (b, _)| a == b);
        let mut empty = HashMap::default();
        for opened in opened.chunks(SLICES_PER_QUERY) {
            let mut pages = self.inner.read(opened).await?;
            let without_rows = pages.extract_if(.., |page| page.rows.changes.is_empty());
            empty.extend(without_rows.map(|page| (page.rows.slice(), page.fence)));
            self.inner.live.load(&pages).await;
        }
        Ok(empty)
    }

    /// Opens and loads a slice, with nobody waiting. It is dropped under overload; the next reader asks again.
    pub fn warm(&self, slice: Slice) {
        _ = self.warming.push(slice, 1);
    }
}

impl Inner {
    async fn warm(self: &Arc<Self>, mut wanted: Vec<Slice>) -> StoreResult<()> {
        wanted.sort_unstable();
        wanted.dedup();
        let fences = self.live.open(&wanted).await.into_iter().zip(wanted);
        let opened: Vec<_> = fences.filter_map(|(fence, slice)| Some((slice, fence.ok()??))).collect();
        if !opened.is_empty() {
            self.live.load(&self.read(&opened).await?).await;
        }
        Ok(())
    }

    /// Reads the small slices whole, and starts loading the busy large ones.
    async fn read(self: &Arc<Self>, opened: &[(Slice, Fence)]) -> StoreResult<Vec<Page>> {
        let slices: Vec<_> = opened.iter().map(|(slice, _)| slice).collect();
        let mut sizes =
            self.ledger.small_slices(Purpose::Likes, &slices, SMALL_MEMBERS).await.reported("loading likes")?;
        let mut pages = Vec::new();
        for (key, fence) in opened {
            let size = sizes.remove(key).unwrap_or_default();
            if size.members <= SMALL_MEMBERS {
                let rows = SliceChanges { subject: key.0.clone(), lane: key.1, changes: size.rows };
                pages.push(Page { rows, fence: fence.clone(), next: None });
            } else if size.members <= PAGE_ROWS as u64 || self.touch(key) >= BUSY_TOUCHES {
                self.load_in_background(key);
            }
        }
        Ok(pages)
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
