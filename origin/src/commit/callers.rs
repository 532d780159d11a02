//! The likes in an outbox that their callers commit too. Both would need the same locks, and only the callers are waited
//! for. So the relay lets them go first, and commits what they have left.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Cause, Committer};
use crate::config::Ack;
use crate::ledger::filter_by_stored;
use crate::model::SliceChanges;
use crate::support::{Reported, StoreResult, clock};

/// A like is left to its caller until it is this old.
const HEAD_START: Duration = Duration::from_millis(1_000);
const LOOK_EVERY: Duration = Duration::from_millis(200);

impl Committer {
    /// An outbox is leased, so only callers can be committing the same likes. They do unless a replica's word is enough.
    pub(super) fn races_callers(&self, cause: &Cause) -> bool {
        matches!(cause, Cause::Outbox { is_replicated, .. } if !is_replicated || self.ack == Ack::Database)
    }

    /// Those whose registers are not stored.
    pub(super) async fn left_by_callers<'a>(
        &self,
        groups: &'a [SliceChanges],
        cause: &Cause,
    ) -> StoreResult<Cow<'a, [SliceChanges]>> {
        if !self.races_callers(cause) {
            return Ok(groups.into());
        }
        self.facts.ensure_fresh().await?;
        let (mut left, started_at) = (Cow::Borrowed(groups), Instant::now());
        loop {
            let (young_us, mut is_any_awaited) =
                (clock::now_us().saturating_sub(clock::millis(HEAD_START) * 1_000), false);
            let unstored = filter_by_stored(&*self.ledger, &left, |change, stored| {
                is_any_awaited |= stored < Some(change.register) && change.at_us > young_us;
                // A banned user's like must still be turned into an unlike.
                stored != Some(change.register) || self.facts.is_banned(&change.user)
            });
            // A Ledger that is too slow for this still takes the commit, which goes in parts.
            let unstored = unstored.await.reported("looking for committed likes");
            left = unstored.map_or(left, Cow::Owned);
            // The second bound is for a like from a clock that is ahead.
            if !is_any_awaited || started_at.elapsed() >= HEAD_START {
                return Ok(left);
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
