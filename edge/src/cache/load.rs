//! Fills the isolate's memory from the tiers behind it.

use std::mem;
use std::rc::Rc;

use super::pool::{Load, Pool};
use super::region::Region;
use super::snapshot::{Key, Served, Source};
use super::upstream::{Loaded, Upstream};
use crate::platform::{Context, now_ms};

/// With this many hits to report, a load goes to the origin, which would otherwise not learn that the key is hot.
const HITS_WORTH_A_CALL: u32 = 200;

pub async fn run(context: &Context, pool: &Pool, load: Load, region: Option<&Region<'_>>, upstream: &Upstream) {
    let key = &load.key;
    let region = region.filter(|_| !matches!(key, Key::Top { .. }));
    let is_hot = pool.memory.borrow_mut().get(key).is_some_and(|entry| entry.hits >= HITS_WORTH_A_CALL);
    let asked_region = region.filter(|_| !is_hot && !pool.was_just_clicked(key));
    if let Some(region) = asked_region
        && let Some(snapshot) = region.get(key).await.map(Rc::new)
    {
        // Even an old one saves a transfer if it is unchanged, and is what is left if the origin fails.
        pool.memory.borrow_mut().offer(key, &snapshot);
        if !snapshot.needs_refresh(now_ms()) {
            load.flight.joined.set(load.flight.joined.get().saturating_add(1));
            return pool.finish(&load, Ok(Served { snapshot, source: Source::Region }), false);
        }
    }

    let held = pool.memory.borrow_mut().get(key).map(|entry| (mem::take(&mut entry.hits), entry.snapshot.clone()));
    let (hits, held) = held.unzip();
    let was_held = held.is_some();
    match upstream.ask(context, key, hits.unwrap_or(0), held).await {
        Ok(Loaded { snapshot, members, stale, _permit }) => {
            let snapshot = Rc::new(snapshot);
            pool.memory.borrow_mut().offer(key, &snapshot);
            pool.note_from_origin(&load, &snapshot);
            let source = Source::Origin { members: members.into(), missed_region: asked_region.is_some() };
            pool.finish(&load, Ok(Served { snapshot: Rc::clone(&snapshot), source }), stale);
            if let Some(region) = region {
                region.put(key, &snapshot).await;
            }
        }
        Err(problem) if problem.status < 500 => {
            // The namespace may have been closed to the public: no outage may bring its values out again.
            pool.memory.borrow_mut().remove(key);
            pool.finish(&load, Err(problem), false);
            if let Some(region) = region.filter(|_| was_held) {
                region.delete(key).await;
            }
        }
        Err(problem) => pool.finish(&load, Err(problem), true),
    }
}
