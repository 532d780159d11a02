//! The item cache's shared tier. Values are opaque here.

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::lanes::Lane;

use super::{Replication, Tier};
use crate::support::StoreResult;

#[async_trait]
pub trait LiveItems: Tier {
    /// Reads items of one namespace, and in the same step tries to lease the loading of each that needs it.
    async fn claim(&self, subjects: &[&Subject], how: &Claiming<'_>) -> Vec<StoreResult<Claim>>;

    /// Whether each lease was still held, and so the step taken. All are in one namespace.
    async fn step_leases(&self, steps: &[(&Subject, LeaseStep)], token: &str) -> Vec<StoreResult<bool>>;

    /// Drops items, revokes their leases, and adds their ids to the filter, since they may be new.
    async fn invalidate(&self, subjects: &[Subject]) -> Vec<StoreResult<Replication>>;

    /// Does the same for each lane's share of a namespace, and drops its filter.
    async fn flush(&self, shares: &[(Lane, Namespace)]) -> Vec<StoreResult<Replication>>;

    /// Tells all who listen to drop these from memory. The message can be lost.
    async fn announce(&self, invalidations: &[Invalidation]);

    /// Hears what is announced, until it is dropped.
    async fn listen(&self, heard: &(dyn Fn(Invalidation) + Sync));

    /// Whether a namespace's Bloom filter is missing, unfinished, overfull or a day old.
    async fn is_filter_due(&self, ns: &Namespace) -> StoreResult<bool>;

    /// One step of a build, numbered from 0. It fails if a flush, a wipe or a failover has come between.
    async fn build_filter(&self, ns: &Namespace, token: &str, number: u64, step: FilterStep<'_>) -> StoreResult<()>;
}

#[derive(Clone, Copy)]
pub struct Claiming<'a> {
    pub token: &'a str,
    /// With 0 no lease is taken.
    pub lease_ms: u64,
    /// A value with no more life left than this counts as missing.
    pub least_left_ms: u64,
    /// One with less than this is served, and is due to be loaded again.
    pub due_left_ms: u64,
    pub is_filtered: bool,
}

#[derive(Debug, PartialEq)]
pub enum Claim {
    /// With `is_won`, the caller also holds the lease, and must load it again.
    Cached {
        value: Vec<u8>,
        left_ms: u64,
        is_won: bool,
    },
    Won,
    Taken,
    /// The filter has never seen its id.
    NeverWritten,
    /// There is nobody to share a load with.
    Unshared,
}

#[derive(Clone)]
pub enum LeaseStep {
    Renew { lease_ms: u64 },
    Fill { value: Vec<u8>, ttl_ms: u64 },
    GiveUp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Invalidation {
    Item(Subject),
    Everything,
}

/// Every id that exists once `Begin` has returned must be added. Those that are written later add themselves.
#[derive(Clone, Copy)]
pub enum FilterStep<'a> {
    Begin { ids: u64 },
    Add(&'a [Id]),
    Finish,
}
