use seawall_shared::ids::Subject;
use seawall_shared::keys::{Keyspace, Lane, LaneKey, SubjectKey, shard_of};
use seawall_shared::register::Register;

use crate::likes::{LaneChanges, SubjectLane};
use crate::stores::redis::{Call, Copies, Redis, Scatter, Script, script};
use crate::stores::{StoreResult, format};
use crate::support::{jittered_ms, unique_token};

script!(ACCEPT, "", "registers.lua", "accept.lua");
script!(MERGE, "", "../../stores/redis/time.lua", "registers.lua", "merge.lua");
script!(OPEN, "", "open.lua");
script!(LOAD, "", "../../stores/redis/time.lua", "registers.lua", "load.lua");
script!(UNLOAD, "allow-oom", "../../stores/redis/time.lua", "unload.lua");
script!(FORGET, "allow-oom", "registers.lua", "forget.lua");

/// Lua's `unpack` fails near 8,000 values.
const CHANGES_PER_RUN: usize = 1_000;
const EMPTY_HEAD_LIFE: std::time::Duration = std::time::Duration::from_secs(600);

/// A group that Redis took.
pub struct Accepted {
    /// Without this, `previous` and `likes` speak only of the members that happen to be present.
    pub loaded: bool,
    pub likes: u64,
    /// What each change met.
    pub previous: Vec<Option<Register>>,
    pub copies: Copies,
}

/// Applies new changes and queues them for MySQL. A group whose lane is not loaded gets `None`, unless `force`.
pub async fn accept(
    redis: &Redis,
    groups: &[LaneChanges],
    force: bool,
    lane_limit: u64,
) -> Vec<StoreResult<Option<Accepted>>> {
    let layouts: Vec<_> = groups.iter().map(Layout::of).collect();
    let scatter = Scatter::new(&layouts, Layout::lane, |lane, layouts| {
        let fixed = [LaneKey::Outbox, LaneKey::OutboxState, LaneKey::Resident];
        let call = begin(&ACCEPT, &redis.keys, lane, &fixed, layouts).arg(force).arg(lane_limit);
        layouts.iter().fold(call, |call, layout| layout.write(call, &[&format::encode(layout.group)]))
    });
    let replies = scatter.gather_replicated::<Vec<i64>>(redis).await;
    let read = |layout: &Layout<'_>, reply: &[i64], copies| {
        let [loaded, likes, met @ ..] = reply else { return None };
        let mut previous = vec![None; layout.order.len()];
        for [position, stamp] in met.as_chunks().0 {
            previous[layout.order.get(*position as usize)?.1] = Some(Register::from_stamp(*stamp as u64));
        }
        Some(Accepted { loaded: *loaded == 1, likes: (*likes).max(0) as u64, previous, copies })
    };
    layouts
        .iter()
        .zip(replies)
        .map(|(layout, reply)| reply.map(|(reply, copies)| read(layout, &reply, copies)))
        .collect()
}

/// Brings Redis up to changes that MySQL already has.
pub async fn merge(redis: &Redis, groups: &[LaneChanges]) -> Vec<StoreResult<Copies>> {
    for_groups(&MERGE, &redis.keys, &[LaneKey::OutboxState, LaneKey::Resident], groups).confirm(redis).await
}

/// Removes these tombstones, where nothing has replaced them.
pub async fn forget(redis: &Redis, groups: &[LaneChanges]) -> Vec<StoreResult<Copies>> {
    for_groups(&FORGET, &redis.keys, &[], groups).confirm(redis).await
}

/// The right to add the next page to a head. It must be taken before the page is read from MySQL.
#[derive(Clone, Debug)]
pub struct Fence {
    pub token: String,
    /// The key of the last user that was loaded, or empty.
    pub cursor: String,
}

/// `None` for a lane that is loaded already.
pub async fn open(redis: &Redis, lanes: &[SubjectLane]) -> Vec<StoreResult<Option<Fence>>> {
    let scatter = Scatter::new(
        lanes,
        |(_, lane)| *lane,
        |lane, entries| {
            let heads: Vec<_> =
                entries.iter().map(|(subject, _)| redis.keys.of_subject(SubjectKey::Head, lane, subject)).collect();
            OPEN.call(lane, &heads).arg(unique_token()).arg(jittered_ms(EMPTY_HEAD_LIFE))
        },
    );
    let replies = scatter.gather::<Option<[String; 2]>>(redis).await.into_iter();
    replies.map(|reply| Ok(reply?.map(|[token, cursor]| Fence { token, cursor }))).collect()
}

pub struct Page {
    pub rows: LaneChanges,
    pub fence: Fence,
    /// Where the next page starts. `None` for the last.
    pub next: Option<String>,
}

/// Whether each page was taken.
pub async fn load(redis: &Redis, pages: &[Page]) -> Vec<StoreResult<bool>> {
    let scatter = Scatter::new(
        pages,
        |page| page.rows.lane,
        |lane, pages| {
            let layouts: Vec<_> = pages.iter().map(|page| Layout::of(&page.rows)).collect();
            let call = begin(&LOAD, &redis.keys, lane, &[LaneKey::Resident], &layouts.iter().collect::<Vec<_>>());
            pages.iter().zip(&layouts).fold(call, |call, (Page { fence, next, .. }, layout)| {
                layout.write(call, &[&fence.token, &fence.cursor, next.as_deref().unwrap_or("")].map(str::as_bytes))
            })
        },
    );
    scatter.gather(redis).await
}

/// Takes back that these lanes of these subjects hold all that MySQL has.
pub async fn unload(redis: &Redis, lanes: &[Lane], subjects: &[Subject]) -> StoreResult<()> {
    let calls = lanes.iter().map(|lane| {
        let heads = subjects.iter().map(|subject| redis.keys.of_subject(SubjectKey::Head, *lane, subject));
        UNLOAD.call(*lane, &heads.collect::<Vec<_>>())
    });
    redis.run::<()>(calls.collect()).await.into_iter().collect()
}

fn for_groups(script: &'static Script, keys: &Keyspace, fixed: &[LaneKey], groups: &[LaneChanges]) -> Scatter {
    let layouts: Vec<_> = groups.iter().map(Layout::of).collect();
    Scatter::new(&layouts, Layout::lane, |lane, layouts| {
        layouts.iter().fold(begin(script, keys, lane, fixed, layouts), |call, layout| layout.write(call, &[]))
    })
}

fn begin(script: &'static Script, keys: &Keyspace, lane: Lane, fixed: &[LaneKey], layouts: &[&Layout<'_>]) -> Call {
    let mut names: Vec<_> = fixed.iter().map(|kind| keys.of_lane(*kind, lane)).collect();
    for layout in layouts {
        names.push(keys.of_subject(SubjectKey::Head, lane, &layout.group.subject));
        names.extend(layout.runs().map(|run| keys.members(&layout.group.subject, run[0].0)));
    }
    script.call(lane, &names)
}

/// A group as `read_groups` in `registers.lua` reads it: in runs that each cost two commands, whatever their size.
struct Layout<'a> {
    group: &'a LaneChanges,
    /// Each change's shard and index.
    order: Vec<(u16, usize)>,
}

impl<'a> Layout<'a> {
    fn of(group: &'a LaneChanges) -> Self {
        let mut order: Vec<_> = group.changes.iter().map(|change| shard_of(&change.user)).zip(0..).collect();
        order.sort_unstable_by_key(|(shard, index): &(u16, usize)| (*shard, &group.changes[*index].user, *index));
        Self { group, order }
    }

    fn lane(&self) -> Lane {
        self.group.lane
    }

    /// A user who comes twice starts a new run, so that the second change meets the first.
    fn runs(&self) -> impl Iterator<Item = &[(u16, usize)]> {
        let user = |index: usize| &self.group.changes[index].user;
        self.order
            .chunk_by(move |a, b| a.0 == b.0 && user(a.1) != user(b.1))
            .flat_map(|run| run.chunks(CHANGES_PER_RUN))
    }

    fn write(&self, mut call: Call, extras: &[&[u8]]) -> Call {
        call.push(format::subject_name(&self.group.subject));
        extras.iter().for_each(|extra| call.push(*extra));
        call.push((self.runs().count(), self.order.len()));
        for run in self.runs() {
            let changes = run.iter().map(|(_, index)| &self.group.changes[*index]);
            call.push(run.len());
            changes.clone().for_each(|change| call.push(change.user.key()));
            changes.for_each(|change| call.push(change.register.stamp()));
        }
        call
    }
}
