//! The background work that keeps the LiveTier and the Ledger in step, and both of them small.

pub mod kafka_marks;
mod losses;
mod mending;
pub mod reconciler;
mod repair_watch;
mod replayer;
pub mod set_aside;
mod sweeper;
mod tombstones;

pub use self::losses::Losses;
pub use self::mending::Mender;
pub use self::repair_watch::RepairWatch;
pub use self::replayer::Replayer;
pub use self::sweeper::Sweeper;
pub use self::tombstones::Tombstones;
