//! Regions follow each other's logs, and merge what they read by the one rule. `docs/regions.md` is the manual.
//!
//! A write that wins is logged again, and so passed on. One that does not is not, so nothing circles.

mod answering;
mod follower;
mod joining;
mod merging;

pub use self::answering::answer;
pub use self::follower::RegionFollower;
pub use self::joining::prepare_to_follow;
pub use self::merging::Merger;

/// Where a region's place in another's log is kept. It goes by that deployment, so it outlasts a change of its URL.
fn bookmark(deployment: u64) -> String {
    format!("region:{deployment:016x}")
}
