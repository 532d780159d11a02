//! Slices in Redis: a head with the first members, and a hash of the others for each shard. A like goes through `accept.lua`.

pub(super) mod head;
pub(super) mod layout;

use std::time::Duration;

use async_trait::async_trait;
use redis::{ToRedisArgs, Value};
use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::{LaneKey, SubjectKey};
use seawall_shared::lanes::{Lane, shard_of};
use seawall_shared::register::Register;

use self::head::StoredHead;
use self::layout::{Layout, Stored};
use super::client::{Call, Redis, Scatter, Script, parse, script};
use crate::live::{Accepted, Fence, Head, LiveLikes, Member, Offered, Page, Replication, Unloaded};
use crate::model::{Slice, SliceChanges, Tally, format};
use crate::support::{StoreResult, fill_gaps, jittered_ms};

script!(ACCEPT, "", "../lists.lua", "head.lua", "registers.lua", "accept.lua");
script!(MERGE, "", "../time.lua", "../lists.lua", "head.lua", "registers.lua", "merge.lua");
script!(OPEN, "", "head.lua", "open.lua");
script!(LOAD, "", "../time.lua", "../lists.lua", "head.lua", "registers.lua", "load.lua");
script!(HEADS, "allow-oom", "../outboxes/oldest.lua", "heads.lua");
script!(MEMBERS, "no-writes", "members.lua");

const EMPTY_HEAD_LIFE: Duration = Duration::from_secs(600);
const NO_SETTINGS: Option<u8> = None;

#[async_trait]
impl LiveLikes for Redis {
    async fn accept(
        &self,
        groups: &[SliceChanges],
        unloaded: &Unloaded,
        outbox_limit: u64,
    ) -> Vec<StoreResult<Offered>> {
        let (layouts, token): (Vec<_>, _) = (groups.iter().map(Layout::of).collect(), head_token());
        let scatter = Scatter::new(&layouts, Layout::lane, |lane, layouts| {
            let fixed =
                [LaneKey::Outbox, LaneKey::OutboxState, LaneKey::Resident, LaneKey::Changed, LaneKey::OutboxUsers];
            let settings = (&token, jittered_ms(EMPTY_HEAD_LIFE), unloaded.force, outbox_limit);
            layouts.iter().fold(self.call_with_groups(&ACCEPT, lane, &fixed, settings, layouts), |call, layout| {
                let empty_under = unloaded.empty.get(&layout.group.slice()).map_or("", |fence| &fence.token);
                layout.write(call, &[&format::encode(layout.group), empty_under.as_bytes()])
            })
        });
        let split = |((ticket, replies), replication): ((u64, Vec<Value>), _)| {
            replies.into_iter().map(move |reply| (reply, ticket, replication))
        };
        let replies = scatter.gather_replicated(self, split).await;
        layouts.iter().zip(replies).map(|(layout, reply)| read_offered(layout, reply?)).collect()
    }

    async fn merge(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        self.change_groups(&MERGE, &[LaneKey::OutboxState, LaneKey::Resident, LaneKey::Changed], groups).await
    }

    async fn open(&self, slices: &[Slice]) -> Vec<StoreResult<Option<Fence>>> {
        let call = |lane, slices: &[&Slice]| {
            let heads: Vec<_> = slices.iter().map(|(subject, _)| self.head_key(subject, lane)).collect();
            OPEN.call(lane, &heads).arg(head_token()).arg(jittered_ms(EMPTY_HEAD_LIFE))
        };
        let replies = Scatter::new(slices, |(_, lane)| *lane, call).gather::<Option<String>>(self).await;
        replies.into_iter().map(|reply| Ok(reply?.map(read_fence))).collect()
    }

    async fn load(&self, pages: &[Page]) -> Vec<StoreResult<bool>> {
        let call = |lane, pages: &[&Page]| {
            let layouts: Vec<_> = pages.iter().map(|page| Layout::of(&page.rows)).collect();
            let call = self.call_with_groups(&LOAD, lane, &[LaneKey::Resident], NO_SETTINGS, &Vec::from_iter(&layouts));
            pages.iter().zip(&layouts).fold(call, |call, (Page { fence, next, .. }, layout)| {
                layout.write(call, &[&fence.token, &fence.cursor, next.as_deref().unwrap_or("")].map(str::as_bytes))
            })
        };
        Scatter::new(pages, |page| page.rows.lane, call).gather(self).await
    }

    async fn heads(&self, slices: &[(&Subject, Lane)]) -> Vec<StoreResult<(Head, u64)>> {
        let call = |lane, slices: &[&(&Subject, Lane)]| {
            let mut keys = self.lane_keys(lane, &[LaneKey::Outbox, LaneKey::OutboxState]);
            keys.extend(slices.iter().map(|(subject, _)| self.head_key(subject, lane)));
            HEADS.call(lane, &keys)
        };
        let read = |(ticket, since_ms, heads): (u64, Option<u64>, Vec<Option<StoredHead>>)| {
            heads.into_iter().map(move |head| (read_head(head, since_ms), ticket))
        };
        Scatter::new(slices, |(_, lane)| *lane, call).gather_with(self, read).await
    }

    /// Most slices are whole in their heads. So pairs are first tried on those, with no script, unless they come as
    /// many users of each subject.
    async fn members(&self, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>> {
        if 2 * pairs.chunk_by(|a, b| a.0 == b.0).count() <= pairs.len() {
            return self.look_up(pairs).await;
        }
        let call = |lane, pairs: &[&(Subject, User)]| {
            pairs.iter().fold(Call::new(lane, "MGET"), |call, (subject, _)| call.arg(self.head_key(subject, lane)))
        };
        let heads = Scatter::new(pairs, |(_, user)| self.keys.lanes.of_user(user), call).gather(self).await;
        let known = heads.into_iter().zip(pairs).map(|(head, (_, user))| {
            head.map(|head: Option<StoredHead>| head.map_or(Some(Member::default()), |head| head.member(user)))
                .transpose()
        });
        let look_up = |open: Vec<&(Subject, User)>| {
            let open = Vec::from_iter(open.into_iter().cloned());
            async move { self.look_up(&open).await }
        };
        fill_gaps(pairs, known.collect(), look_up).await
    }
}

impl Redis {
    /// Reads each member in one step with its head.
    async fn look_up(&self, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>> {
        let call = |lane, pairs: &[&(Subject, User)]| {
            let (slices, mut keys) = (pairs.chunk_by(|a, b| a.0 == b.0), Vec::new());
            for slice in slices.clone() {
                keys.push(self.head_key(&slice[0].0, lane));
                keys.extend(slice.iter().map(|(subject, user)| self.keys.members(subject, shard_of(user))));
            }
            slices.fold(MEMBERS.call(lane, &keys), |call, slice| {
                slice.iter().fold(call.arg(slice.len()), |call, (_, user)| call.arg(user.key()))
            })
        };
        let scatter = Scatter::new(pairs, |(_, user)| self.keys.lanes.of_user(user), call);
        scatter.gather(self).await.into_iter().map(|reply| read_member(reply?)).collect()
    }

    pub(super) fn head_key(&self, subject: &Subject, lane: Lane) -> String {
        self.keys.of_subject(SubjectKey::Head, lane, subject)
    }

    /// Runs a script that takes the `fixed` keys and then groups, and waits for a replica.
    pub(super) async fn change_groups(
        &self,
        script: &'static Script,
        fixed: &[LaneKey],
        groups: &[SliceChanges],
    ) -> Vec<StoreResult<Replication>> {
        let layouts: Vec<_> = groups.iter().map(Layout::of).collect();
        let scatter = Scatter::new(&layouts, Layout::lane, |lane, layouts| {
            layouts.iter().fold(self.call_with_groups(script, lane, fixed, NO_SETTINGS, layouts), |call, layout| {
                layout.write(call, &[])
            })
        });
        scatter.confirm(self).await
    }

    /// The start of a call for `read_groups`, to which each layout must then be written.
    fn call_with_groups(
        &self,
        script: &'static Script,
        lane: Lane,
        fixed: &[LaneKey],
        settings: impl ToRedisArgs,
        layouts: &[&Layout<'_>],
    ) -> Call {
        let mut names = self.lane_keys(lane, fixed);
        names.extend(layouts.iter().map(|layout| self.head_key(&layout.group.subject, lane)));
        for layout in layouts {
            names.extend(layout.runs().map(|run| self.keys.members(&layout.group.subject, run[0].0)));
        }
        script.call(lane, &names).arg(settings).arg(layouts.len())
    }
}

/// Every head keeps one, and it only has to differ from those of its slice's earlier heads. So it is short.
fn head_token() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(8).collect()
}

fn read_offered(layout: &Layout<'_>, (reply, ticket, replication): (Value, u64, Replication)) -> StoreResult<Offered> {
    let (loaded, tally, met): (_, _, Vec<(usize, Stored)>) = match reply {
        Value::BulkString(_) => return Ok(Offered::Opened(read_fence(parse(reply)?))),
        Value::Int(_) => (true, reply, Vec::new()),
        _ => parse(reply)?,
    };
    let tally = match tally {
        Value::Int(likes) => Tally::of(likes.max(0) as u64),
        head => parse::<StoredHead>(head)?.tally,
    };
    let mut previous = vec![None; layout.order.len()];
    for (position, Stored(register)) in met {
        layout.order.get(position).into_iter().for_each(|(_, index)| previous[*index] = Some(register));
    }
    Ok(Offered::Taken(Accepted { loaded, tally, ticket, previous, replication }))
}

fn read_fence(fence: String) -> Fence {
    let (token, cursor) = fence.split_once(' ').unwrap_or_default();
    Fence { token: token.into(), cursor: cursor.into() }
}

fn read_head(head: Option<StoredHead>, unstored_since_ms: Option<u64>) -> Head {
    match (head, unstored_since_ms) {
        (Some(head), _) if head.is_loaded => Head::Loaded(head.tally),
        (Some(head), Some(since_ms)) if since_ms <= head.forced_ms => Head::Unknown { since_ms },
        _ => Head::InLedger,
    }
}

fn read_member(reply: Value) -> StoreResult<Member> {
    let Value::Int(number) = reply else {
        let (Stored(register), loaded) = parse(reply)?;
        return Ok(Member { register: Some(register), loaded });
    };
    let stamp = if number < 0 { -(number + 1) } else { number };
    Ok(Member { register: (stamp > 0).then(|| Register::from_stamp(stamp as u64)), loaded: number >= 0 })
}
