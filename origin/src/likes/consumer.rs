//! Moves events from Kafka into the Ledger, as one member of the consumer group.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use seawall_shared::bodies::Reaction;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lanes;
use seawall_shared::register::Value;

use crate::commit::{Cause, Committer};
use crate::events::{EventTopic, GroupMember};
use crate::ledger::Database;
use crate::model::{Change, Via, fold, group_by_slice};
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
                let mut changes = Vec::with_capacity(events.len());
                for (subject, change, reaction) in &events {
                    let register = change.register.with(self.value_of(subject, reaction.as_ref()).await?);
                    changes.push((subject, self.lanes.of_user(&change.user), Change { register, ..change.clone() }));
                }
                self.committer.commit_or_set_aside(&fold(group_by_slice(changes).0), Cause::Replay(Via::Topic)).await?;
                self.consumed.inc_by(events.len() as u64);
            }
            member.confirm().await?;
        }
    }

    /// A name that is not declared is kept all the same. Where there is no room for another, the like stays as a plain one.
    async fn value_of(&self, subject: &Subject, reaction: Option<&Reaction>) -> StoreResult<Value> {
        let Some(Reaction { reaction, amount }) = reaction else { return Ok(Value::PLAIN) };
        let slot = self.committer.facts.slot_of(&subject.ns, reaction).await?;
        if slot.is_none() {
            tracing::error!(%subject.ns, reaction, "took an event for a plain like, as its namespace has too many names");
        }
        Ok(slot.map_or(Value::PLAIN, |slot| Value::new(slot, *amount)))
    }
}
