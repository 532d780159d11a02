//! The slices that were used lately: their members, and the head that counts them.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::{Replication, Tier};
use crate::model::{Slice, SliceChanges, Tally};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
pub trait LiveLikes: Tier {
    /// Merges new changes and appends them to their outboxes, of which each holds up to `outbox_limit`. A group
    /// whose slice is not loaded is left alone and the slice is opened, unless `unloaded` says otherwise.
    async fn accept(
        &self,
        groups: &[SliceChanges],
        unloaded: &Unloaded,
        outbox_limit: u64,
    ) -> Vec<StoreResult<Offered>>;

    /// Merges changes that the Ledger already has, into the slices that are loaded or being loaded.
    async fn merge(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>>;

    /// Begins or joins loads. `None` for a slice that needs none.
    async fn open(&self, slices: &[Slice]) -> Vec<StoreResult<Option<Fence>>>;

    /// Whether each page was taken. It is not if its slice has been lost since it was opened, or another load is ahead.
    async fn load(&self, pages: &[Page]) -> Vec<StoreResult<bool>>;

    /// Each comes with a ticket, which is higher than any that its lane gave out for an earlier state.
    async fn heads(&self, slices: &[(&Subject, Lane)]) -> Vec<StoreResult<(Head, u64)>>;

    async fn members(&self, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>>;
}

/// What keeps the slices few and right, in the background.
#[async_trait]
pub trait LiveUpkeep: LiveLikes {
    /// Removes these registers, where nothing has replaced them. If one is a like, its slice is marked as changed,
    /// held or not.
    async fn forget(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>>;

    /// Takes back that these lanes hold all that the Ledger has of these subjects.
    async fn unload(&self, lanes: &[Lane], subjects: &[Subject]) -> StoreResult<()>;

    /// Removes slices that have been idle for a time, and of which the Ledger lacks nothing, and leaves such totals to
    /// expire. It stops once it has done about `most`, and returns how many.
    async fn sweep(&self, lane: Lane, idle: Duration, most: usize) -> StoreResult<usize>;

    /// The bytes that a lane's server uses, and the most that it may; 0 if there is no limit.
    fn memory(&self, lane: Lane) -> (u64, u64);

    /// An estimate of how many of those bytes the server would evict by itself, if it needed room.
    async fn evictable_bytes(&self, lane: Lane) -> StoreResult<u64>;

    /// Notes that these lanes are in use. For one that may have lost writes since its last note, it says so instead.
    async fn note_alive(&self, lanes: &[Lane]) -> Vec<StoreResult<Option<Loss>>>;

    /// Lets these lanes be noted again, except one that has had another loss since.
    async fn note_mended(&self, losses: &[(Lane, Loss)]) -> StoreResult<()>;

    /// A step of a walk, from cursor 0, over the subjects that a lane has used since a time. Returns the next cursor too.
    async fn residents(&self, lane: Lane, since_ms: u64, cursor: u64) -> StoreResult<(Vec<Subject>, Option<u64>)>;

    /// Each slice as it is at one moment, with its members if it has at most `most`. `None` if it is not loaded.
    async fn inspect(&self, slices: &[&Slice], most: u64) -> Vec<StoreResult<Option<Inspection>>>;

    /// A step of a walk, from cursor 0, over a slice's members. One may come twice. Returns the next cursor too.
    async fn scan(&self, slice: &Slice, cursor: u64) -> StoreResult<(Vec<(User, Register)>, Option<u64>)>;

    /// Takes an excess off a head's tally, unless the head has been made anew since it had this token.
    async fn correct(&self, slice: &Slice, token: &str, excess: &Tally) -> StoreResult<()>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// The lane has come back from a disk or from a replica, as it was at some time since this long ago. `None` if it
    /// is new or has been wiped, so that what it holds is right.
    pub reach: Option<Duration>,
    /// Tells this loss from a later one.
    pub history: String,
}

/// Which groups are taken though their slices are not loaded.
#[derive(Default)]
pub struct Unloaded {
    /// Slices of which the Ledger had nothing after they were opened. Where the fence still stands, that loads them.
    pub empty: HashMap<Slice, Fence>,
    /// Whether all others are taken too, and stay unloaded.
    pub force: bool,
}

pub enum Offered {
    Taken(Accepted),
    Opened(Fence),
}

#[cfg(test)]
impl Unloaded {
    pub fn forced() -> Self {
        Self { force: true, ..Self::default() }
    }
}

#[cfg(test)]
impl Offered {
    pub fn taken(self) -> Option<Accepted> {
        match self {
            Self::Taken(accepted) => Some(accepted),
            Self::Opened(_) => None,
        }
    }
}

/// A group that was taken.
pub struct Accepted {
    /// Without this, `previous` and `tally` speak only of the members that happen to be present.
    pub loaded: bool,
    pub tally: Tally,
    /// Orders the lane's batches, and is within a millisecond of the tickets of [`LiveLikes::heads`].
    pub ticket: u64,
    /// What each change met.
    pub previous: Vec<Option<Register>>,
    pub replication: Replication,
}

/// The right to add the next page to a slice. It must be taken before the page is read from the Ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fence {
    pub token: String,
    /// The key of the last user that was loaded, or empty.
    pub cursor: String,
}

#[derive(Clone)]
pub struct Page {
    pub rows: SliceChanges,
    pub fence: Fence,
    /// Where the next page starts. `None` for the last.
    pub next: Option<String>,
}

/// Who knows one slice's tally.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Head {
    Loaded(Tally),
    InLedger,
    /// The Ledger's tally lacks changes that were accepted without loading, since this time of the lane's clock.
    Unknown {
        since_ms: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Member {
    pub register: Option<Register>,
    /// Without this, the Ledger may have a row that the LiveTier lacks.
    pub loaded: bool,
}

pub struct Inspection {
    /// Made with the head.
    pub token: String,
    /// Rises with every change to the members.
    pub revision: u64,
    pub tally: Tally,
    pub members: Option<Vec<(User, Register)>>,
}
