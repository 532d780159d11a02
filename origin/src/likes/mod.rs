//! Likes, from the write path to the background work that keeps Redis and MySQL in step.

mod changes;
pub mod lanes;
pub mod lists;
mod loader;
pub mod outbox;
mod own;
pub mod reconciler;
mod removal;
mod sweeper;
pub mod tables;
mod tombstones;
mod writer;

pub use changes::{Change, LaneChanges, fold, group_by_lane};
pub use loader::Loader;
pub use own::OwnLikes;
pub use removal::remove_user;
pub use sweeper::Sweeper;
pub use tombstones::expire_tombstones;
pub use writer::Writer;

use seawall_shared::ids::Subject;
use seawall_shared::keys::Lane;

/// The part of a subject's likes that one lane holds.
pub type SubjectLane = (Subject, Lane);
