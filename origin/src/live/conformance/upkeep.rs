//! The background work on slices.

use std::slice::from_ref;

use seawall_shared::lanes::shard_of;

use super::*;
use crate::live::{KafkaMark, Loss};

pub async fn only_the_very_tombstone_is_forgotten(tier: Tier<'_>) {
    let rows = group(tier, &post(1), &[unlike(1), unlike(2), clap(2, 1, 1)]);
    load(tier, &rows).await;
    one(tier.forget(&[group(tier, &rows.subject, &[unlike(1); 4])]).await);
    let left = [None, Some(unlike(2)), Some(clap(2, 1, 1))];
    assert_eq!(members(tier, &rows).await, left.map(|register| member(tier, register, true)));
    assert_eq!(head(tier, &rows.subject).await, loaded(tier, [clap(2, 1, 1)]));
}

pub async fn a_like_that_is_forgotten_leaves_the_tally(tier: Tier<'_>) {
    let rows = group(tier, &post(1), &[like(1), clap(1, 2, 5), clap(2, 1, 1)]);
    load(tier, &rows).await;
    for _ in 0..2 {
        one(tier.forget(&[group(tier, &rows.subject, &[like(1), clap(1, 2, 5), clap(1, 1, 1)])]).await);
        assert_eq!(head(tier, &rows.subject).await, loaded(tier, [clap(2, 1, 1)]));
    }
}

pub async fn members_come_and_go_while_a_slice_grows(tier: Tier<'_>) {
    let (mut random, people, mut truth) = (fastrand::Rng::with_seed(7), users(tier, LANE, 24), BTreeMap::new());
    let everyone = group_of(&post(1), LANE, people.iter().map(|user| (user.clone(), like(0))));
    load(tier, &everyone.with(Vec::new())).await;
    for round in 0..120 {
        let user = &people[random.usize(..=round / 5)];
        let only = |register| group_of(&everyone.subject, LANE, [(user.clone(), register)]);
        match truth.remove(user).filter(|_| random.bool()) {
            Some(register) => _ = one(tier.forget(&[only(register)]).await),
            None => {
                let register = [like, unlike, |version| clap(version, 2, 3)][random.usize(..3)](round as u64);
                one(tier.merge(&[only(register)]).await);
                truth.insert(user.clone(), register);
            }
        }
        let wanted = Vec::from_iter(people.iter().map(|user| member(tier, truth.get(user).copied(), true)));
        assert_eq!(members(tier, &everyone).await, wanted);
        for (alone, wanted) in everyone.parts(1).zip(wanted) {
            assert_eq!(members(tier, &alone).await, [wanted]);
        }
        assert_eq!(head(tier, &everyone.subject).await, loaded(tier, truth.values().copied()));
    }
}

pub async fn unloading_keeps_members_and_fences_loads(tier: Tier<'_>) {
    let [used, loading, other] = [1, 2, 3].map(|id| group(tier, &post(id), &[like(1)]));
    load(tier, &used.with(Vec::new())).await;
    load(tier, &other).await;
    accept(tier, &used, false).await;
    let fence = open(tier, &loading).await;
    tier.unload(&[0, LANE], &[post(1), post(2)]).await.unwrap();

    assert_eq!(members(tier, &used).await, [member(tier, like(1), false)]);
    assert_eq!(head(tier, &used.subject).await, unknown(tier, backlog(tier).await.oldest_ms));
    assert_eq!(head(tier, &other.subject).await, loaded(tier, [like(1)]));
    assert!(!load_page(tier, &loading, &fence, None).await);
    load(tier, &used.with(Vec::new())).await;
    assert_eq!(head(tier, &used.subject).await, loaded(tier, [like(1)]));
}

pub async fn only_what_the_ledger_has_is_swept(tier: Tier<'_>) {
    let [first, second, busy] = ["{a}", "a:b", "busy"].map(|id| group(tier, &post(id), &[like(1), clap(1, 1, 1)]));
    let sweep = async |idle, most| {
        tick(tier).await;
        tier.sweep(LANE, idle, most).await.unwrap()
    };
    let fence = open(tier, &first).await;
    for rows in [&first, &second, &busy] {
        load(tier, rows).await;
    }
    tick(tier).await;
    accept(tier, &busy, false).await;

    assert_eq!(sweep(LONG, 9).await, 0);
    for wanted in [1, 1, 0] {
        assert_eq!(sweep(Duration::ZERO, 1).await, held(tier, wanted));
    }
    assert_eq!(members(tier, &first).await, [Member::default(); 2]);
    assert_eq!(head(tier, &second.subject).await, Head::InLedger);
    assert!(!load_page(tier, &first, &fence, None).await);

    relay(tier, Keeper::Kafka).await;
    assert_eq!(sweep(Duration::ZERO, 9).await, 0);
    assert_eq!(head(tier, &busy.subject).await, loaded(tier, [like(1), clap(1, 1, 1)]));
    tier.mark(KafkaMark::Advance, &[(LANE, backlog(tier).await.now_ms)]).await;
    assert_eq!(sweep(Duration::ZERO, 9).await, held(tier, 1));
}

pub async fn slices_that_came_together_are_swept_by_their_own_last_uses(tier: Tier<'_>) {
    let rows = |id: usize| group(tier, &post(id), &vec![like(1); if id.is_multiple_of(10) { 20 } else { 1 }]);
    let groups = Vec::from_iter((0..60).map(rows));
    all(tier.accept(&groups, &Unloaded::forced(), u64::MAX).await);
    relay(tier, Keeper::Ledger).await;
    tick(tier).await;
    let since_ms = backlog(tier).await.now_ms;
    all(tier.accept(&groups[..15], &Unloaded::forced(), u64::MAX).await);
    let used = async || BTreeSet::from_iter(tier.residents(LANE, since_ms, 0).await.unwrap().0);

    assert_eq!(used().await, held(tier, (0..15).map(post).collect()));
    assert_eq!(tier.sweep(LANE, Duration::ZERO, 100).await.unwrap(), held(tier, 45));
    assert_eq!(used().await, held(tier, (0..15).map(post).collect()));
    assert_eq!(members(tier, &groups[10]).await, [member(tier, like(1), false); 20]);
    relay(tier, Keeper::Ledger).await;
    tick(tier).await;
    assert_eq!(tier.sweep(LANE, Duration::ZERO, 100).await.unwrap(), held(tier, 15));

    // A member that was left behind would show once its slice has spilled again.
    let others = users(tier, LANE, 40).into_iter().skip(20).map(|user| (user, like(1)));
    accept(tier, &group_of(&post(20), LANE, others), true).await;
    assert_eq!(members(tier, &groups[20]).await, [Member::default(); 20]);
}

pub async fn a_large_slice_is_walked_whole(tier: Tier<'_>) {
    // One shard has more members than a step of the walk takes, and more than a run of changes.
    let crowd = (0u32..).map(|number| User::parse(&format!("c{number}"), false).unwrap());
    let people = crowd.filter(|user| shard_of(user) == LANE).take(1_300).chain(users(tier, LANE, 200));
    let rows = group_of(&post(1), LANE, people.zip([like(1), unlike(2), clap(3, 4, 5)].into_iter().cycle()));
    load(tier, &rows).await;

    let (slice, mut walked, mut next) = (rows.slice(), BTreeMap::new(), Some(0));
    while let Some(cursor) = next {
        let step;
        (step, next) = tier.scan(&slice, cursor).await.unwrap();
        walked.extend(step);
    }
    assert_eq!(walked, held(tier, members_of(&rows)));
    for (most, members) in [(1_500, Some(members_of(&rows))), (1_499, None)] {
        let seen = all(tier.inspect(&[&(post(2), LANE), &slice], most).await).into_iter();
        let seen: Vec<_> =
            seen.map(|seen| seen.map(|seen| (seen.tally, seen.members.map(BTreeMap::from_iter)))).collect();
        assert_eq!(seen, [None, held(tier, Some((tally(members_of(&rows).into_values()), members)))]);
    }
}

pub async fn a_correction_needs_its_token(tier: Tier<'_>) {
    let rows = group(tier, &post(1), &[like(1), like(1), clap(1, 2, 5)]);
    let (slice, excess) = (rows.slice(), tally([like(1), clap(1, 2, 5)]));
    let inspect = async || one(tier.inspect(&[&slice], 0).await).map(|seen| (seen.token, seen.revision));
    load(tier, &rows).await;
    let (token, revision) = inspect().await.unwrap_or_default();
    one(tier.merge(&[group(tier, &rows.subject, &[clap(2, 1, 1)])]).await);
    let later = inspect().await.map(|later| (later.0 == token, later.1 > revision));
    assert_eq!(later, held(tier, Some((true, true))));

    tier.correct(&slice, "other", &excess).await.unwrap();
    tier.correct(&slice, &token, &excess).await.unwrap();
    assert_eq!(head(tier, &rows.subject).await, loaded(tier, [clap(2, 1, 1)]));
    tier.unload(&[LANE], from_ref(&rows.subject)).await.unwrap();
    load(tier, &rows).await;
    tier.correct(&slice, &token, &excess).await.unwrap();
    assert_eq!(head(tier, &rows.subject).await, loaded(tier, [clap(2, 1, 1)]));
}

pub async fn a_lane_in_use_is_noted(tier: Tier<'_>) {
    let new = held(tier, Some(None));
    let reaches =
        async || Vec::from_iter(all(tier.note_alive(&[0, LANE]).await).into_iter().map(|loss| Some(loss?.reach)));
    tier.note_mended(&[(LANE, Loss { reach: None, history: "another".into() })]).await.unwrap();
    for _ in 0..2 {
        assert_eq!(reaches().await, [new; 2]);
        assert_eq!(backlog(tier).await.alive_at_ms, None);
    }
    tier.note_mended(&Vec::from_iter(one(tier.note_alive(&[LANE]).await).map(|loss| (LANE, loss)))).await.unwrap();
    assert_eq!(reaches().await, [new, None]);
    let Backlog { alive_at_ms, now_ms, .. } = backlog(tier).await;
    assert_eq!(alive_at_ms.map(|at_ms| now_ms - at_ms < LONG_MS), held(tier, Some(true)));
    until(async || {
        assert_eq!(one(tier.note_alive(&[LANE]).await), None);
        !tier.is_shared() || backlog(tier).await.alive_at_ms > alive_at_ms
    })
    .await;

    accept(tier, &group(tier, &post("earlier"), &[like(1)]), true).await;
    tick(tier).await;
    let since_ms = backlog(tier).await.now_ms;
    let used: Vec<_> = (0..600).map(|id| group(tier, &post(id), &[like(1)])).collect();
    all(tier.accept(&used, &Unloaded::forced(), u64::MAX).await);
    let (mut walked, mut next) = (BTreeSet::new(), Some(0));
    while let Some(cursor) = next {
        let step;
        (step, next) = tier.residents(LANE, since_ms, cursor).await.unwrap();
        walked.extend(step);
    }
    assert_eq!(walked, held(tier, (0..600).map(post).collect()));
}
