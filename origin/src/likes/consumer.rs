//! Moves events from Kafka into the Ledger, as one member of the consumer group.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::lanes::Lanes;

use crate::commit::{Cause, Committer};
use crate::events::{EventTopic, GroupMember};
use crate::ledger::Database;
use crate::model::{SliceChanges, fold, group_by_slice};
use crate::support::{Reported, StoreResult};

const RETRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(250);

pub struct Consumer {
    pub topic: Arc<dyn EventTopic>,
    pub ledger: Arc<dyn Database>,
    pub committer: Arc<Committer>,
    pub lanes: Lanes,
    pub consumed: Counter,
}

impl Consumer {
    /// A member that cannot write leaves the group, so that its partitions go to one that can.
    pub async fn run(self) {
        loop {
            if self.topic.breaker().is_up()
                && self.ledger.breaker().is_up()
                && let Ok(mut member) = self.topic.clone().join().reported("joining the consumer group")
            {
                _ = self.take_part(&mut *member).await.reported("consuming likes");
                _ = tokio::task::spawn_blocking(move || drop(member)).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn take_part(&self, member: &mut dyn GroupMember) -> StoreResult<Infallible> {
        loop {
            let events = member.poll().await?;
            if !events.is_empty() {
                let changes =
                    events.iter().map(|(subject, change)| (subject, self.lanes.of_user(&change.user), change.clone()));
                self.commit_patiently(&fold(group_by_slice(changes).0)).await?;
                self.consumed.inc_by(events.len() as u64);
            }
            member.confirm().await?;
        }
    }

    /// Leaving the group costs every member a rebalance, which one lock that was held too long is not worth.
    async fn commit_patiently(&self, groups: &[SliceChanges]) -> StoreResult<()> {
        for _ in 0..RETRIES {
            if self.committer.commit(groups, Cause::Topic).await.reported("storing events").is_ok() {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
        self.committer.commit(groups, Cause::Topic).await.map(drop)
    }
}
