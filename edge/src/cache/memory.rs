//! The isolate's own tier: the most recently read values, up to a size in bytes.

use std::rc::Rc;

use foldhash::fast::FixedState;
use lru::LruCache;

use super::snapshot::{Key, Snapshot, Value};

/// What an entry costs beside its id and its document, rounded up.
const ENTRY_BYTES: usize = 512;
const REACTION_BYTES: usize = 48;

pub struct Entry {
    pub snapshot: Rc<Snapshot>,
    /// Reads answered at the edge that the origin has not been told of.
    pub hits: u32,
    /// No background refresh starts before this.
    pub rest_until_ms: u64,
    /// Until this the origin is taken to have nothing fresh, and readers get the stale value without waiting.
    pub outage_until_ms: u64,
}

pub struct Memory {
    entries: LruCache<Key, Entry, FixedState>,
    bytes: usize,
    limit_bytes: usize,
}

impl Memory {
    /// wasm has no randomness of its own, and without a secret `seed` clients could choose ids that collide.
    pub fn new(limit_bytes: usize, seed: u64) -> Self {
        Self { entries: LruCache::unbounded_with_hasher(FixedState::with_seed(seed)), bytes: 0, limit_bytes }
    }

    pub fn get(&mut self, key: &Key) -> Option<&mut Entry> {
        self.entries.get_mut(key)
    }

    /// Keeps the younger of `snapshot` and the one held: a slow load must not bring an old value back.
    pub fn offer(&mut self, key: &Key, snapshot: &Rc<Snapshot>) {
        let snapshot = Rc::clone(snapshot);
        let entry = match self.remove(key) {
            Some(held) if held.snapshot.born_ms > snapshot.born_ms => held,
            Some(held) => Entry { snapshot, ..held },
            None => Entry { snapshot, hits: 0, rest_until_ms: 0, outage_until_ms: 0 },
        };
        self.bytes += size_bytes(key, &entry);
        self.entries.put(key.clone(), entry);
        while self.bytes > self.limit_bytes
            && let Some((key, entry)) = self.entries.pop_lru()
        {
            self.bytes -= size_bytes(&key, &entry);
        }
    }

    pub fn remove(&mut self, key: &Key) -> Option<Entry> {
        self.entries.pop(key).inspect(|entry| self.bytes -= size_bytes(key, entry))
    }
}

fn size_bytes(key: &Key, entry: &Entry) -> usize {
    let id_bytes = match key {
        Key::Count(subject) | Key::Item(subject) => subject.id.as_str().len(),
        Key::Top { query, .. } => query.len(),
    };
    let value_bytes = match &entry.snapshot.value {
        Value::Count(count) => {
            count.reactions.as_ref().map_or(0, |amounts| ENTRY_BYTES + REACTION_BYTES * amounts.len())
        }
        Value::Document { bytes, .. } => *bytes,
        Value::Missing(problem) => problem.detail.len(),
    };
    ENTRY_BYTES + id_bytes + value_bytes
}

#[cfg(test)]
mod tests {
    use seawall_shared::freshness::ITEM;
    use seawall_shared::ids::Subject;
    use wasm_bindgen::JsValue;

    use super::*;

    fn key(id: &str) -> Key {
        Key::Item(Subject::parse("posts", id).unwrap())
    }

    fn document(bytes: usize, born_ms: u64) -> Rc<Snapshot> {
        let value = Value::Document { etag: None, bytes };
        Rc::new(Snapshot { value, body: JsValue::NULL, born_ms, max_stale_ms: 0, freshness: ITEM })
    }

    #[test]
    fn the_least_recently_read_make_room() {
        let mut memory = Memory::new(35_000, 0);
        for id in ["a", "b", "c", "c"] {
            memory.offer(&key(id), &document(10_000, 0));
        }
        memory.get(&key("a"));
        memory.offer(&key("d"), &document(20_000, 0));
        assert_eq!(["a", "b", "c", "d"].map(|id| memory.get(&key(id)).is_some()), [true, false, false, true]);
        assert_eq!(memory.bytes, 30_002 + 2 * ENTRY_BYTES);
    }

    #[test]
    fn an_older_snapshot_never_replaces_a_younger() {
        let mut memory = Memory::new(35_000, 0);
        for born_ms in [5, 9, 7] {
            memory.offer(&key("a"), &document(1, born_ms));
        }
        assert_eq!(memory.get(&key("a")).unwrap().snapshot.born_ms, 9);
    }
}
