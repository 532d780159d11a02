//! The registers, and the tombstones among them.

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::{Register, Value};

use super::{Database, Merged, Merging, Purpose};
use crate::model::{Change, Selection, Slice, SliceChanges};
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

    /// The rows of a namespace or of one id in it, tombstones included, in the order of [`Self::likes`].
    async fn rows(
        &self,
        ns: &Namespace,
        id: Option<&Id>,
        after: Option<&(Subject, Change)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>>;

    /// This scans every row of the namespace or the id.
    async fn count_likes(&self, selection: &Selection) -> StoreResult<u64>;

    /// What a user likes: by namespace, time and id, all descending. It starts after the row `before`, with its time.
    async fn likes_of(
        &self,
        user: &User,
        ns: Option<&Namespace>,
        before: Option<&(Subject, u64)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>>;

    /// A user's unlikes up to a version. Some may have been replaced since.
    async fn tombstones_of(&self, user: &User, up_to_version: u64, limit: usize)
    -> StoreResult<Vec<(Subject, Change)>>;

    /// The oldest unlikes up to a version, oldest first. Some may have been replaced since.
    async fn tombstones(&self, up_to_version: u64, limit: usize) -> StoreResult<Vec<(Subject, Change)>>;

    /// Removes these tombstones, where nothing has replaced them. Every change up to the newest of them must have
    /// been merged, since from now on a replay of one that finds no row is dropped.
    async fn forget(&self, tombstones: &[SliceChanges]) -> StoreResult<()>;

    /// Removes these registers without a trace, where nothing has replaced them, and adjusts their slices. With `repair`,
    /// it queues the same for the LiveTier. Something else must keep a replay from bringing them back. With `log`, the
    /// likes among them are logged as moved.
    async fn remove(&self, groups: &[SliceChanges], repair: bool, log: bool) -> StoreResult<()>;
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
    pub value: Value,
}

/// The changes that `keep` picks, given the register that is stored for each. Looking takes no lock.
pub async fn filter_by_stored(
    likes: &dyn LikeTable,
    groups: &[SliceChanges],
    mut keep: impl FnMut(&Change, Option<Register>) -> bool,
) -> StoreResult<Vec<SliceChanges>> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    let pairs = Vec::from_iter(groups.iter().flat_map(SliceChanges::pairs));
    let (mut stored, mut kept) = (likes.registers(Purpose::Background, &pairs).await?.into_iter(), groups.to_vec());
    kept.retain_mut(|SliceChanges { changes, .. }| {
        changes.retain(|change| keep(change, stored.next().flatten()));
        !changes.is_empty()
    });
    Ok(kept)
}
