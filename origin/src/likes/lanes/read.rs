use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::{Keyspace, Lane, LaneKey, SubjectKey, shard_of};
use seawall_shared::register::Register;

use crate::stores::StoreResult;
use crate::stores::redis::{Call, Redis, Scatter, script};

script!(HEADS, "no-writes", "../outbox/oldest.lua", "heads.lua");
script!(MEMBERS, "no-writes", "members.lua");

/// A lane's head, and then every key that can hold its members.
pub fn keys_of(keys: &Keyspace, subject: &Subject, lane: Lane) -> Vec<String> {
    let members = keys.shards(lane).map(|shard| keys.members(subject, shard));
    [keys.of_subject(SubjectKey::Head, lane, subject)].into_iter().chain(members).collect()
}

/// Who knows one lane's count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Loaded(u64),
    InDatabase,
    /// MySQL's count lacks writes that Redis took without loading.
    Nobody,
}

/// Every lane's head for the first subject, then for the second, and so on.
pub async fn heads(redis: &Redis, subjects: &[&Subject]) -> Vec<StoreResult<Head>> {
    let wanted: Vec<_> =
        subjects.iter().flat_map(|subject| redis.keys.lanes().map(move |lane| (*subject, lane))).collect();
    let scatter = Scatter::new(
        &wanted,
        |(_, lane)| *lane,
        |lane, entries| {
            let heads = entries.iter().map(|(subject, _)| redis.keys.of_subject(SubjectKey::Head, lane, subject));
            let outbox = [LaneKey::Outbox, LaneKey::OutboxState].map(|kind| redis.keys.of_lane(kind, lane));
            HEADS.call(lane, &outbox.into_iter().chain(heads).collect::<Vec<_>>())
        },
    );
    let read = |count: i64| match count {
        0.. => Head::Loaded(count as u64),
        -1 => Head::InDatabase,
        _ => Head::Nobody,
    };
    scatter.gather(redis).await.into_iter().map(|count| count.map(read)).collect()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Member {
    pub register: Option<Register>,
    /// Without this, MySQL may have a row that Redis lacks.
    pub loaded: bool,
}

pub async fn members(redis: &Redis, pairs: &[(Subject, User)]) -> Vec<StoreResult<Member>> {
    let keys = &redis.keys;
    let scatter = Scatter::new(
        pairs,
        |(_, user)| keys.lane_of_user(user),
        |lane, pairs| {
            let names = pairs.iter().flat_map(|(subject, user)| {
                [keys.of_subject(SubjectKey::Head, lane, subject), keys.members(subject, shard_of(user))]
            });
            let is_one_user = pairs.iter().all(|(_, user)| *user == pairs[0].1);
            let users = pairs[..if is_one_user { 1 } else { pairs.len() }].iter().map(|(_, user)| user.key());
            users.fold(MEMBERS.call(lane, &names.collect::<Vec<_>>()), Call::arg)
        },
    );
    let read = |reply: i64| {
        let stamp = if reply < 0 { -(reply + 1) } else { reply };
        Member { register: (stamp > 0).then(|| Register::from_stamp(stamp as u64)), loaded: reply >= 0 }
    };
    scatter.gather(redis).await.into_iter().map(|reply| reply.map(read)).collect()
}
