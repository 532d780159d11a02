//! Taking back all of one user's likes.

use std::time::Duration;

use seawall_shared::ids::User;
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use seawall_shared::wire::Click;

use super::{Drain, Writer};
use crate::ledger::LikeTable;

const DRAIN_PATIENCE: Duration = Duration::from_secs(8);

/// Unlikes all that the user has liked, and returns how much that was. It can be repeated after a failure.
pub async fn remove_user(
    ledger: &dyn LikeTable,
    drain: &Drain,
    writer: &Writer,
    user: &User,
) -> Result<usize, Problem> {
    let (lane, mut removed) = ([drain.outboxes.lanes().of_user(user)], 0);
    loop {
        // First for the likes that are still queued, and then for the unlikes of the round before.
        drain.lanes(&lane, DRAIN_PATIENCE).await?;
        let liked = ledger.likes_of(user, None, None, OPERATIONS_PER_BATCH).await?.into_iter();
        let clicks: Vec<_> = liked.map(|(subject, _)| Click { subject, user: user.clone(), liked: false }).collect();
        if clicks.is_empty() {
            return Ok(removed);
        }
        removed += writer.write(clicks).await?.into_iter().collect::<Result<Vec<_>, _>>()?.len();
    }
}
