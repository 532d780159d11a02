//! Taking back all of one user's likes.

use std::time::Duration;

use seawall_shared::ids::User;
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use seawall_shared::wire::Click;

use super::tables::is_liked_by;
use super::{Writer, outbox};
use crate::stores::Stores;
use crate::stores::mysql::{Purpose, Row, sql};

const DRAIN_PATIENCE: Duration = Duration::from_secs(8);

/// Unlikes all that the user has liked, and returns how much that was. It can be repeated after a failure.
pub async fn remove_user(stores: &Stores, writer: &Writer, user: &User) -> Result<usize, Problem> {
    let (lane, mut removed) = ([stores.redis.keys.lane_of_user(user)], 0);
    let liked = sql! {
        "SELECT ns,id FROM likes FORCE INDEX (by_user) WHERE ", &is_liked_by(user), " LIMIT ", OPERATIONS_PER_BATCH,
    };
    loop {
        // First for the likes that are still queued, and then for the unlikes of the round before.
        outbox::drained(stores, &lane, DRAIN_PATIENCE).await?;
        let unlike = |mut row: Row| Ok(Click { subject: row.subject()?, user: user.clone(), liked: false });
        let clicks = stores.database.query(Purpose::Background, &liked, unlike).await?;
        if clicks.is_empty() {
            return Ok(removed);
        }
        removed += writer.write(clicks, None).await?.into_iter().collect::<Result<Vec<_>, _>>()?.len();
    }
}
