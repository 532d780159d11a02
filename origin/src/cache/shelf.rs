//! Where a memory tier keeps its entries, within a budget of bytes.

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{OptionsBuilder, Weighter};
use seawall_shared::ids::Subject;

use crate::support::hash::Hasher;

/// What each cache and the allocator add to an entry.
const MOKA_OVERHEAD_BYTES: usize = 400;
const QUICK_OVERHEAD_BYTES: usize = 240;
/// A full moka turns down nearly every key that is read only now and then, and offering it one costs more than
/// fetching it did. So only a sample of new keys is offered; one that is read often soon gets in.
const OFFER_ONE_IN: u8 = 8;
/// The memory of a key that has gone takes as much room as a small entry does.
const REMEMBERED_SHARE: f64 = 0.1;

#[derive(Clone, Copy)]
pub enum Values {
    /// Dear to fetch and of any size, so what is kept goes by how often it is read.
    Large,
    /// Replaced every second, so a write must cost little.
    Small,
}

pub enum Shelf<E> {
    Large { cache: moka::sync::Cache<Subject, E, Hasher>, nearly_full_bytes: u64 },
    Small(quick_cache::sync::Cache<Subject, E, Scales<E>, Hasher>),
}

#[derive(Clone)]
pub struct Scales<E>(fn(&E) -> usize);

impl<E> Weighter<Subject, E> for Scales<E> {
    fn weight(&self, subject: &Subject, entry: &E) -> u64 {
        (QUICK_OVERHEAD_BYTES + subject.id.as_str().len() + self.0(entry)) as u64
    }
}

impl<E: Clone + Send + Sync + 'static> Shelf<E> {
    pub fn new(values: Values, bytes: u64, bytes_of: fn(&E) -> usize) -> Self {
        match values {
            Values::Large => {
                let weigh = move |subject: &Subject, entry: &E| {
                    (MOKA_OVERHEAD_BYTES + subject.id.as_str().len() + bytes_of(entry)) as u32
                };
                let builder = moka::sync::Cache::builder().max_capacity(bytes).weigher(weigh);
                Self::Large {
                    cache: builder.build_with_hasher(Hasher::default()),
                    nearly_full_bytes: bytes - bytes / 32,
                }
            }
            Values::Small => {
                let options = OptionsBuilder::new()
                    .estimated_items_capacity(bytes as usize / (2 * QUICK_OVERHEAD_BYTES))
                    .weight_capacity(bytes)
                    .ghost_allocation(REMEMBERED_SHARE)
                    .build()
                    .expect("both capacities are set");
                let (scales, lifecycle) = (Scales(bytes_of), DefaultLifecycle::default());
                Self::Small(quick_cache::sync::Cache::with_options(options, scales, Hasher::default(), lifecycle))
            }
        }
    }

    pub fn get(&self, subject: &Subject) -> Option<E> {
        match self {
            Self::Large { cache, .. } => cache.get(subject),
            Self::Small(cache) => cache.get(subject),
        }
    }

    pub fn holds(&self, subject: &Subject) -> bool {
        match self {
            Self::Large { cache, .. } => cache.contains_key(subject),
            Self::Small(cache) => cache.contains_key(subject),
        }
    }

    /// It replaces an entry that is there. A new one may be turned down.
    pub fn offer(&self, subject: &Subject, entry: E) {
        match self {
            Self::Large { cache, nearly_full_bytes } => {
                let has_room = cache.weighted_size() < *nearly_full_bytes;
                if has_room || fastrand::u8(..OFFER_ONE_IN) == 0 || cache.contains_key(subject) {
                    cache.insert(subject.clone(), entry);
                }
            }
            Self::Small(cache) => cache.insert(subject.clone(), entry),
        }
    }
}
