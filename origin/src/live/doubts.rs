//! Which lanes of the LiveTier may lack something that the Ledger has.
//!
//! A tier that comes back from an outage answers at once, with old values. Every origin keeps watch, also during the
//! outage, and does not take such a lane at its word until it is mended.

use std::sync::Arc;

use arc_swap::ArcSwap;
use seawall_shared::lanes::Lane;

#[derive(Default)]
pub struct Doubts {
    overdue: ArcSwap<Vec<Lane>>,
    unchecked: ArcSwap<Vec<Lane>>,
}

impl Doubts {
    pub fn cover(&self, lane: Lane) -> bool {
        self.overdue.load().contains(&lane) || self.unchecked.load().contains(&lane)
    }

    pub fn is_any_repair_overdue(&self) -> bool {
        !self.overdue.load().is_empty()
    }

    /// The lanes whose repairs are late.
    pub fn set_overdue(&self, lanes: Vec<Lane>) {
        self.overdue.store(Arc::new(lanes));
    }

    /// The lanes that may have come back from a disk, which no repair would show.
    pub fn set_unchecked(&self, lanes: Vec<Lane>) {
        self.unchecked.store(Arc::new(lanes));
    }
}
