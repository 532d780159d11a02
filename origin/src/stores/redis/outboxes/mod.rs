//! An outbox is a stream, with a hash beside it for its size, its lease and its mark of what waits in Kafka. A second
//! stream names the users of each entry who may have a row in the Ledger already.

use std::time::Duration;

use async_trait::async_trait;
use seawall_shared::ids::User;
use seawall_shared::keys::LaneKey::{Outbox, OutboxState, OutboxUsers};
use seawall_shared::lanes::Lane;

use super::client::{Call, Redis, Script, script};
use crate::live::{Backlog, KafkaMark, Keeper, Lease, Outboxes};
use crate::model::{SliceChanges, format};
use crate::support::{Reported, StoreResult, clock, unique_token};

script!(TAKE, "allow-oom", "../time.lua", "take.lua");
script!(RELEASE, "allow-oom", "oldest.lua", "release.lua");
script!(MEASURE, "no-writes", "../time.lua", "oldest.lua", "measure.lua");
script!(RENEW, "allow-oom", "../time.lua", "renew.lua");
script!(ADVANCE_MARK, "allow-oom", "advance_mark.lua");
script!(RESTORE_MARK, "allow-oom", "restore_mark.lua");

/// The last id, the operations, and for each entry its changes: those of known slices, and the first of new ones. Then
/// lists of users, one to a line.
type Taken = (String, usize, Vec<(Vec<u8>, Vec<u8>)>, Vec<String>);

#[async_trait]
impl Outboxes for Redis {
    async fn backlogs(&self, lanes: &[Lane]) -> Vec<StoreResult<Backlog>> {
        let replies = self.run(lanes.iter().map(|lane| self.call_on_outbox(&MEASURE, *lane)).collect()).await;
        let read = |(operations, oldest_ms, now_ms, in_kafka_since_ms, alive_at_ms)| Backlog {
            operations,
            oldest_ms,
            now_ms,
            in_kafka_since_ms,
            alive_at_ms,
        };
        replies.into_iter().map(|reply| reply.map(read)).collect()
    }

    async fn waiting(&self, lanes: &[Lane]) -> Vec<Lane> {
        let calls = lanes.iter().map(|&lane| Call::new(lane, "XLEN").arg(self.keys.of_lane(Outbox, lane)));
        let lengths = self.run::<u64>(calls.collect()).await;
        lanes.iter().zip(lengths).filter(|(_, length)| matches!(length, Ok(1..))).map(|(lane, _)| *lane).collect()
    }

    async fn take(&self, lanes: &[Lane], operations_each: usize, life: Duration) -> (Vec<Lease>, Vec<SliceChanges>) {
        let token = unique_token();
        let call =
            |lane: &Lane| self.call_on_outbox(&TAKE, *lane).arg(&token).arg(clock::millis(life)).arg(operations_each);
        let replies = self.run_replicated::<Option<Taken>>(lanes.iter().map(call).collect()).await;
        let (mut leases, mut groups) = (Vec::new(), Vec::new());
        for (&lane, reply) in lanes.iter().zip(replies) {
            let Ok((Some((last_id, operations, entries, users)), replication)) = reply.reported("reading an outbox")
            else {
                continue;
            };
            let (mut new_subjects, mut unreadable) = (Vec::new(), Vec::new());
            for (list, are_first) in entries.into_iter().flat_map(|(others, firsts)| [(firsts, true), (others, false)])
            {
                match format::decode_all::<SliceChanges>(&list) {
                    Ok(read) => {
                        new_subjects.extend(read.iter().filter(|_| are_first).map(|group| group.subject.clone()));
                        groups.extend(read);
                    }
                    Err(_) => unreadable.push(list),
                }
            }
            let users = users.iter().flat_map(|list| list.split('\n'));
            leases.push(Lease {
                lane,
                token: token.clone(),
                last_id,
                operations,
                replication,
                new_subjects,
                known_users: users.filter_map(|key| User::from_key(key).ok()).collect(),
                unreadable,
            });
        }
        (leases, groups)
    }

    async fn release(&self, leases: &[Lease], keeper: Option<Keeper>) -> Vec<bool> {
        let calls = leases.iter().map(|lease| {
            let trim = keeper.map(|keeper| (&lease.last_id, lease.operations, keeper == Keeper::Kafka));
            self.call_on_outbox(&RELEASE, lease.lane).arg(&lease.token).arg(trim)
        });
        self.run(calls.collect()).await.into_iter().map(|held| held.unwrap_or(false)).collect()
    }

    async fn renew(&self, leases: &[Lease], life: Duration) {
        let call = |lease: &Lease| self.call_on_outbox(&RENEW, lease.lane).arg(&lease.token).arg(clock::millis(life));
        self.run::<()>(leases.iter().map(call).collect()).await;
    }

    async fn mark(&self, step: KafkaMark, times_ms: &[(Lane, u64)]) {
        let script = match step {
            KafkaMark::Advance => &ADVANCE_MARK,
            KafkaMark::Restore => &RESTORE_MARK,
        };
        let calls =
            times_ms.iter().map(|(lane, ms)| script.call(*lane, &self.lane_keys(*lane, &[OutboxState])).arg(ms));
        self.run::<()>(calls.collect()).await;
    }
}

impl Redis {
    pub(super) fn call_on_outbox(&self, script: &'static Script, lane: Lane) -> Call {
        script.call(lane, &self.lane_keys(lane, &[Outbox, OutboxState, OutboxUsers]))
    }
}
