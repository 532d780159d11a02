//! Where the origins tell each other of hot keys, and where those keys' copies are kept.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;
use serde::Serialize;

use super::{Standby, Tier};
use crate::support::StoreResult;

#[async_trait]
pub trait HotBoard: Tier {
    /// One origin's turn: it leaves its rates, keeps some keys promoted for the cool-down, and reads everyone's.
    async fn exchange(
        &self,
        origin: &str,
        rates: &[(Subject, u64)],
        promote: &[Subject],
        cool_down: Duration,
        most_keys: usize,
    ) -> StoreResult<Exchange>;

    /// Returns false if there is no room for another.
    async fn pin(&self, subject: &Subject, pin: Pin, most_pins: usize) -> StoreResult<bool>;

    async fn unpin(&self, subject: &Subject) -> StoreResult<()>;

    /// One lane on each server, starting with the server that has `home`. Empty if that is not known.
    fn copy_lanes(&self, home: Lane) -> Vec<Lane>;

    async fn read_copies(&self, kind: CopyKind, places: &[(&Subject, Lane)]) -> Vec<StoreResult<CopyRead>>;

    async fn fill_copies(&self, kind: CopyKind, copies: &[(Vacancy, Vec<u8>)]);

    async fn remove_copies(&self, kind: CopyKind, places: &[(&Subject, Lane)]);

    /// The servers' own view of their hottest keys over some seconds, as a cross-check for operators.
    async fn sample(&self, seconds: u64) -> Vec<NodeSample>;

    /// The rest of the cluster, as one of its primaries sees it.
    async fn standbys(&self) -> StoreResult<Vec<Standby>> {
        Ok(Vec::new())
    }
}

/// What the origins have told each other.
#[derive(Default)]
pub struct Exchange {
    /// The other origins' reads a second.
    pub rates: Vec<(Subject, u64)>,
    pub promoted: Vec<Subject>,
    pub pins: Vec<(Subject, Pin)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pin {
    pub expected_rate: u64,
    pub until_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CopyKind {
    Total,
    Item,
}

pub enum CopyRead {
    Found {
        value: Vec<u8>,
        left_ms: u64,
    },
    /// With the time by its lane's clock.
    Vacant {
        now_ms: u64,
    },
}

/// A copy that was found empty before its main key was read.
#[derive(Clone)]
pub struct Vacancy {
    pub subject: Subject,
    pub lane: Lane,
    pub dies_at_ms: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct NodeSample {
    pub node: String,
    pub keys: Vec<KeySample>,
    /// Why there are no keys, such as a Redis that is too old.
    pub error: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct KeySample {
    pub key: String,
    pub cpu_us: u64,
}
