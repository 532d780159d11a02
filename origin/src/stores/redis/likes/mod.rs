//! Slices in Redis: a head, and a hash of members for each shard. A like goes through `accept.lua`.

pub(super) mod layout;

use std::time::Duration;

use async_trait::async_trait;
use redis::Value;
use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::{LaneKey, SubjectKey};
use seawall_shared::lanes::{Lane, shard_of};
use seawall_shared::register::Register;

use self::layout::{Layout, Stored, tally_of};
use super::client::{Call, Redis, Scatter, Script, parse, script};
use crate::live::{Accepted, Fence, Head, LiveLikes, Member, Page, Replication};
use crate::model::{Slice, SliceChanges, Tally, format};
use crate::support::{StoreResult, jittered_ms, unique_token};

script!(ACCEPT, "", "../totals/changed.lua", "registers.lua", "accept.lua");
script!(MERGE, "", "../time.lua", "../totals/changed.lua", "registers.lua", "merge.lua");
script!(OPEN, "", "open.lua");
script!(LOAD, "", "../time.lua", "registers.lua", "load.lua");
script!(HEADS, "allow-oom", "../outboxes/oldest.lua", "heads.lua");
script!(MEMBERS, "no-writes", "members.lua");

const EMPTY_HEAD_LIFE: Duration = Duration::from_secs(600);

#[async_trait]
impl LiveLikes for Redis {
    async fn accept(
        &self,
        groups: &[SliceChanges],
        force: bool,
        outbox_limit: u64,
    ) -> Vec<StoreResult<Option<Accepted>>> {
        let layouts: Vec<_> = groups.iter().map(Layout::of).collect();
        let scatter = Scatter::new(&layouts, Layout::lane, |lane, layouts| {
            let fixed = [LaneKey::Outbox, LaneKey::OutboxState, LaneKey::Resident, LaneKey::Changed];
            let call = self.call_with_groups(&ACCEPT, lane, &fixed, layouts).arg(force).arg(outbox_limit);
            layouts.iter().fold(call, |call, layout| layout.write(call, &[&format::encode(layout.group)]))
        });
        let replies = scatter.gather_replicated(self).await;
        layouts.iter().zip(replies).map(|(layout, reply)| read_accepted(layout, reply?)).collect()
    }

    async fn merge(&self, groups: &[SliceChanges]) -> Vec<StoreResult<Replication>> {
        self.change_groups(&MERGE, &[LaneKey::OutboxState, LaneKey::Resident, LaneKey::Changed], groups).await
    }

    async fn open(&self, slices: &[Slice]) -> Vec<StoreResult<Option<Fence>>> {
        let call = |lane, slices: &[&Slice]| {
            let heads: Vec<_> = slices.iter().map(|(subject, _)| self.head_key(subject, lane)).collect();
            OPEN.call(lane, &heads).arg(unique_token()).arg(jittered_ms(EMPTY_HEAD_LIFE))
        };
        let replies = Scatter::new(slices, |(_, lane)| *lane, call).gather::<Option<[String; 2]>>(self).await;
        replies.into_iter().map(|reply| Ok(reply?.map(|[token, cursor]| Fence { token, cursor }))).collect()
    }

    async fn load(&self, pages: &[Page]) -> Vec<StoreResult<bool>> {
        let call = |lane, pages: &[&Page]| {
            let layouts: Vec<_> = pages.iter().map(|page| Layout::of(&page.rows)).collect();
            let call = self.call_with_groups(&LOAD, lane, &[LaneKey::Resident], &layouts.iter().collect::<Vec<_>>());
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
        let replies = Scatter::new(slices, |(_, lane)| *lane, call).gather(self).await.into_iter();
        replies.map(|reply| reply.and_then(|(head, ticket)| Ok((read_head(head)?, ticket)))).collect()
    }

    async fn members(&self, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>> {
        let call = |lane, pairs: &[&(Subject, User)]| {
            let names = pairs
                .iter()
                .flat_map(|(subject, user)| [self.head_key(subject, lane), self.keys.members(subject, shard_of(user))]);
            let is_one_user = pairs.iter().all(|(_, user)| *user == pairs[0].1);
            let users = pairs[..if is_one_user { 1 } else { pairs.len() }].iter().map(|(_, user)| user.key());
            users.fold(MEMBERS.call(lane, &names.collect::<Vec<_>>()), Call::arg)
        };
        let scatter = Scatter::new(pairs, |(_, user)| self.keys.lanes.of_user(user), call);
        scatter.gather(self).await.into_iter().map(|reply| read_member(reply?)).collect()
    }
}

impl Redis {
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
            layouts
                .iter()
                .fold(self.call_with_groups(script, lane, fixed, layouts), |call, layout| layout.write(call, &[]))
        });
        scatter.confirm(self).await
    }

    fn call_with_groups(
        &self,
        script: &'static Script,
        lane: Lane,
        fixed: &[LaneKey],
        layouts: &[&Layout<'_>],
    ) -> Call {
        let mut names = self.lane_keys(lane, fixed);
        for layout in layouts {
            names.push(self.head_key(&layout.group.subject, lane));
            names.extend(layout.runs().map(|run| self.keys.members(&layout.group.subject, run[0].0)));
        }
        script.call(lane, &names)
    }
}

fn read_accepted(
    layout: &Layout<'_>,
    (reply, replication): (Vec<Value>, Replication),
) -> StoreResult<Option<Accepted>> {
    let (mut reply, mut previous) = (reply.into_iter(), vec![None; layout.order.len()]);
    let (Some(loaded), Some(ticket), Some(likes)) = (reply.next(), reply.next(), reply.next()) else { return Ok(None) };
    while let (Some(position), Some(register)) = (reply.next(), reply.next()) {
        let Some((_, index)) = layout.order.get(parse::<usize>(position)?) else { return Ok(None) };
        previous[*index] = Some(parse::<Stored>(register)?.0);
    }
    Ok(Some(Accepted {
        loaded: parse(loaded)?,
        likes: parse::<i64>(likes)?.max(0) as u64,
        ticket: parse(ticket)?,
        previous,
        replication,
    }))
}

fn read_head(reply: Value) -> StoreResult<Head> {
    Ok(match reply {
        Value::Int(likes @ 0..) => Head::Loaded(Tally::decode(likes, None)?),
        Value::Int(-1) => Head::InLedger,
        Value::Int(code) => Head::Unknown { since_ms: (-2 - code) as u64 },
        fields => Head::Loaded(tally_of(&parse::<Vec<_>>(fields)?)),
    })
}

fn read_member(reply: Value) -> StoreResult<Member> {
    let Value::Int(number) = reply else {
        let (Stored(register), loaded) = parse(reply)?;
        return Ok(Member { register: Some(register), loaded });
    };
    let stamp = if number < 0 { -(number + 1) } else { number };
    Ok(Member { register: (stamp > 0).then(|| Register::from_stamp(stamp as u64)), loaded: number >= 0 })
}
