//! Moves events from Kafka into the Ledger, as one member of the consumer group.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::lanes::Lanes;

use crate::commit::{Cause, Committer};
use crate::events::{EventTopic, GroupMember};
use crate::ledger::Database;
use crate::model::{fold, group_by_slice};
use crate::support::{Reported, StoreResult};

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
                self.committer.commit_or_set_aside(&fold(group_by_slice(changes).0), Cause::Replay).await?;
                self.consumed.inc_by(events.len() as u64);
            }
            member.confirm().await?;
        }
    }
}
