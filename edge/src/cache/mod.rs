//! Public reads: the isolate's memory, then the region's cache, then the origin, with one load per key at a time.

mod load;
mod memory;
mod pool;
mod region;
mod snapshot;
mod upstream;

use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use seawall_shared::problem::Problem;

use self::memory::Memory;
use self::pool::{Load, Lookup, Pool};
use self::region::Region;
pub use self::snapshot::{Key, Served, Value};
use self::upstream::Upstream;
use crate::acknowledged::Acknowledged;
use crate::http::Request;
use crate::origins::Origins;
use crate::platform::{Context, now_ms};
use crate::semaphore::Semaphore;

const MEBIBYTE: usize = 1024 * 1024;
/// Each use of the regional cache is a subrequest, and a request may have as few as 50. With more misses than this,
/// one call to the origin is quicker too.
const REGIONAL_KEYS: usize = 4;

/// Counts and documents are kept apart, so that a few large items cannot push every count out.
pub struct Cache {
    counts: Pool,
    documents: Pool,
    deployment: String,
    /// Counts the bytes of documents from when they are read until their loads end.
    room: Rc<Semaphore>,
    upstream: Upstream,
    waiting: Rc<Semaphore>,
}

impl Cache {
    /// A read takes a place in `waiting` for each key that it waits for.
    pub fn new(
        deployment: String,
        origins: Rc<Origins>,
        acknowledged: &Rc<Acknowledged>,
        waiting: Rc<Semaphore>,
        seed: u64,
    ) -> Self {
        let room = Rc::new(Semaphore::new(16 * MEBIBYTE));
        Self {
            counts: Pool::new(Memory::new(12 * MEBIBYTE, seed), Rc::clone(acknowledged), 8_192),
            documents: Pool::new(Memory::new(32 * MEBIBYTE, seed), Rc::clone(acknowledged), 256),
            deployment,
            upstream: Upstream::new(origins, Rc::clone(&room)),
            room,
            waiting,
        }
    }

    /// One result per key, in order.
    pub async fn read(
        self: &Rc<Self>,
        context: &Context,
        request: &Request,
        keys: &[Key],
    ) -> Vec<Result<Served, Problem>> {
        let now_ms = now_ms();
        let mut loads = Vec::new();
        let found: Vec<_> = keys.iter().map(|key| self.pool(key).look_up(key, now_ms, &mut loads)).collect();
        if !loads.is_empty() {
            context.spawn(|context| Rc::clone(self).run_all(context, request.host().to_owned(), loads));
        }
        let awaited = found.iter().filter(|found| matches!(found, Ok(Lookup::Miss(_)))).count();
        let permit = self.waiting.try_acquire(awaited, now_ms);

        let mut results = Vec::with_capacity(keys.len());
        for (key, found) in keys.iter().zip(found) {
            let pool = self.pool(key);
            let result = match (found, &permit) {
                (Ok(Lookup::Hit(served)), _) => Ok(served),
                (Ok(Lookup::Miss(flight)), Ok(_)) => pool.wait(key, &flight).await,
                (Ok(Lookup::Miss(_)), Err(problem)) => Err(problem.clone()),
                (Err(problem), _) => Err(problem),
            };
            results.push(match result {
                Err(problem) if problem.status >= 500 => pool.last_good(key).ok_or(problem),
                result => result,
            });
        }
        results
    }

    fn pool(&self, key: &Key) -> &Pool {
        if matches!(key, Key::Count(_)) { &self.counts } else { &self.documents }
    }

    async fn run_all(self: Rc<Self>, context: Context, host: String, loads: Vec<Load>) {
        let region = (loads.len() <= REGIONAL_KEYS).then(|| Region::new(&host, &self.deployment, &self.room));
        let run = |load: Load| load::run(&context, self.pool(&load.key), load, region.as_ref(), &self.upstream);
        loads.into_iter().map(run).collect::<FuturesUnordered<_>>().collect().await
    }
}
