//! The registers, and the tombstones among them.

use async_trait::async_trait;
use seawall_shared::ids::{Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::{Database, Merged, Merging, Purpose};
use crate::model::{Change, Slice, SliceChanges};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
pub trait LikeTable: Database {
    /// The one way in which likes are written. It merges the registers, adjusts their slices' tallies, and queues
    /// what must follow. No two groups may be of one slice, and none may be empty.
    async fn merge(&self, groups: &[SliceChanges], how: Merging) -> StoreResult<Vec<Merged>>;

    /// The stored register of each pair.
    async fn registers(&self, purpose: Purpose, pairs: &[(Subject, User)]) -> StoreResult<Vec<Option<Register>>>;

    /// How large each slice is, and all the rows of those with at most `most` members. An empty one may be left out.
    async fn small_slices(
        &self,
        purpose: Purpose,
        slices: &[&Slice],
        most: u64,
    ) -> StoreResult<HashMap<Slice, SliceRows>>;

    /// A slice's rows, tombstones included: users in order, and then visitors in order.
    async fn page(&self, slice: &Slice, after: Option<&User>, limit: usize) -> StoreResult<Vec<Change>>;

    /// The likes that stand, of one subject or of all: by subject, then by lane, and then as in [`Self::page`].
    async fn likes(&self, of: Option<&Subject>, after: Option<&LikeRow>, limit: usize) -> StoreResult<Vec<LikeRow>>;

    /// What a user likes, and since when. Given a namespace, they come newest first, and start after the row `before`.
    async fn likes_of(
        &self,
        user: &User,
        ns: Option<&Namespace>,
        before: Option<&(Subject, u64)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>>;

    /// The oldest unlikes up to a version, oldest first. Some may have been replaced since.
    async fn tombstones(&self, up_to_version: u64, limit: usize) -> StoreResult<Vec<(Subject, Change)>>;

    /// Removes these tombstones, where nothing has replaced them. Every change up to the newest of them must have
    /// been merged, since from now on a replay of one that finds no row is dropped.
    async fn forget(&self, tombstones: &[SliceChanges]) -> StoreResult<()>;
}

#[derive(Debug, Default, PartialEq)]
pub struct SliceRows {
    /// Tombstones included.
    pub members: u64,
    /// Empty unless the slice is small.
    pub rows: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LikeRow {
    pub subject: Subject,
    pub lane: Lane,
    pub user: User,
    pub at_us: u64,
}
