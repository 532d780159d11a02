//! Accepting, merging, loading and reading likes.

use super::*;
use crate::model::fold;

pub async fn a_batch_is_answered_in_its_order(tier: Tier<'_>) {
    // One lane gets more groups than fit in a call, and the others' lie between them.
    let lanes = tier.lanes().count();
    let groups = (0..600u16).map(|number| {
        let lane = if number % 2 == 0 { LANE } else { number % lanes };
        let likers = users(tier, lane, usize::from(number % 5) + 1);
        group_of(&post(number), lane, likers.into_iter().map(|user| (user, like(number.into()))))
    });
    let groups: Vec<_> = groups.collect();
    let is_loaded = |index: usize| tier.is_shared() && !index.is_multiple_of(3);

    let fences = all(tier.open(&groups.iter().map(SliceChanges::slice).collect::<Vec<_>>()).await);
    assert_eq!(fences.iter().map(Option::is_some).collect::<Vec<_>>(), vec![tier.is_shared(); groups.len()]);
    let pages = groups.iter().zip(fences).enumerate().map(|(index, (group, fence))| {
        let fence = fence.filter(|_| is_loaded(index)).unwrap_or(Fence { token: "other".into(), cursor: "".into() });
        Page { rows: group.with(Vec::new()), fence, next: None }
    });
    let taken = all(tier.load(&pages.collect::<Vec<_>>()).await);
    let accepted = all(tier.accept(&groups, &Unloaded::default(), u64::MAX).await);
    let accepted: Vec<_> = accepted.into_iter().map(Offered::taken).collect();
    let slices = groups.iter().flat_map(|group| tier.lanes().all().map(|lane| (&group.subject, lane)));
    let heads = all(tier.heads(&slices.collect::<Vec<_>>()).await);
    let pairs: Vec<_> = groups.iter().map(|group| (group.subject.clone(), group.changes[0].user.clone())).collect();
    let found = all(tier.members(&pairs).await);
    let merged = all(tier.merge(&groups).await);

    assert_eq!([taken.len(), accepted.len(), found.len(), merged.len()], [groups.len(); 4]);
    assert_eq!(heads.len(), groups.len() * usize::from(lanes));
    for (index, (group, heads)) in groups.iter().zip(heads.chunks(lanes.into())).enumerate() {
        let kept = is_loaded(index).then_some(&group.changes);
        assert_eq!(taken[index], kept.is_some());
        assert_eq!(accepted[index].as_ref().map(|group| group.tally.count()), kept.map(|changes| changes.len() as u64));
        assert_eq!(found[index], Member { register: kept.map(|changes| changes[0].register), loaded: kept.is_some() });
        for (lane, (head, _)) in tier.lanes().all().zip(heads) {
            let counted = kept.filter(|_| lane == group.lane).map(|all| tally(all.iter().map(|each| each.register)));
            assert_eq!(*head, counted.map_or(Head::InLedger, Head::Loaded));
        }
    }
}

pub async fn any_history_merges_to_the_highest_registers(tier: Tier<'_>) {
    let (mut random, people) = (fastrand::Rng::with_seed(7), users(tier, LANE, 40));
    // The stamps have from 1 to 16 digits. The last subject's likes are all plain.
    for (first_version, values) in [(1, 4), (45, 4), (TODAY, 4), ((1 << 52) - 30, 4), (TODAY + 1, 1)] {
        let (subject, mut truth) = (post(first_version), BTreeMap::<User, Register>::new());
        let everyone = group_of(&subject, LANE, people.iter().map(|user| (user.clone(), like(0))));
        load(tier, &everyone.with(Vec::new())).await;
        for round in 0..60 {
            let changes = (0..random.usize(1..60)).map(|_| {
                let value =
                    Value::new([0, 1, 7, 255][random.usize(..values)], [1, 2, 100, 255][random.usize(..values)]);
                let register = Register::new(random.u8(..4) > 0, first_version + round / 3 + random.u64(..3));
                (people[random.usize(..people.len())].clone(), register.with(value))
            });
            let group = group_of(&subject, LANE, changes);
            let met = group.changes.iter().map(|Change { user, register, .. }| {
                truth.insert(user.clone(), truth.get(user).map_or(*register, |old| *register.max(old)))
            });
            let met: Vec<_> = met.collect();
            if round % 2 == 0 {
                let answer = accept(tier, &group, false).await.map(|each| (each.loaded, each.tally, each.previous));
                assert_eq!(answer, held(tier, Some((true, tally(truth.values().copied()), met))));
            } else {
                one(tier.merge(&[group]).await);
            }
            assert_eq!(head(tier, &subject).await, loaded(tier, truth.values().copied()));
            let wanted: Vec<_> = people.iter().map(|user| member(tier, truth.get(user).copied(), true)).collect();
            assert_eq!(members(tier, &everyone).await, wanted);
        }
    }
}

pub async fn a_slice_that_is_not_loaded_takes_only_forced_changes(tier: Tier<'_>) {
    let (subject, registers) = (post(1), [like(5), clap(5, 2, 3), unlike(5)]);
    let changes = group(tier, &subject, &registers);
    // The merge is first, since the accept leaves a head, into which it would go.
    one(tier.merge(std::slice::from_ref(&changes)).await);
    assert!(accept(tier, &changes, false).await.is_none());
    assert_eq!(members(tier, &changes).await, [Member::default(); 3]);
    assert_eq!((head(tier, &subject).await, backlog(tier).await.operations), (Head::InLedger, 0));

    let forced = accept(tier, &changes, true).await.map(|each| (each.loaded, each.tally, each.previous));
    assert_eq!(forced, held(tier, Some((false, tally(registers), vec![None; 3]))));
    assert_eq!(members(tier, &changes).await, registers.map(|register| member(tier, register, false)));
    assert_eq!(head(tier, &subject).await, unknown(tier, backlog(tier).await.oldest_ms));
    assert_eq!(relay(tier, Keeper::Ledger).await, held(tier, vec![changes]));
    assert_eq!(head(tier, &subject).await, Head::InLedger);

    // Rows that were read before the forced changes got to the Ledger do not undo them.
    load(tier, &group(tier, &subject, &[unlike(4), like(5), like(5), like(1)])).await;
    assert_eq!(head(tier, &subject).await, loaded(tier, [like(5), clap(5, 2, 3), like(1)]));
}

pub async fn a_load_goes_page_by_page_behind_its_fence(tier: Tier<'_>) {
    let rows = group(tier, &post(1), &[like(1), clap(1, 1, 9), like(1)]);
    let pages: Vec<_> = rows.parts(2).collect();
    let start = open(tier, &rows).await;
    assert_eq!((&*start.cursor, &open(tier, &rows).await.token), ("", &start.token));
    assert!(!load_page(tier, &rows, &Fence { token: "other".into(), ..start.clone() }, None).await);
    assert_eq!(load_page(tier, &pages[0], &start, Some("middle")).await, tier.is_shared());
    assert!(!load_page(tier, &rows, &start, None).await, "another load is ahead");
    assert_eq!(head(tier, &rows.subject).await, Head::InLedger);
    assert!(accept(tier, &rows, false).await.is_none());

    // The Ledger commits an unlike after the last page was read.
    let middle = open(tier, &rows).await;
    assert_eq!((&*middle.cursor, &middle.token), (held(tier, "middle"), &start.token));
    one(tier.merge(&[group_of(&rows.subject, LANE, [(pages[1].changes[0].user.clone(), unlike(2))])]).await);
    assert_eq!(load_page(tier, &pages[1], &middle, None).await, tier.is_shared());
    assert_eq!(head(tier, &rows.subject).await, loaded(tier, [like(1), clap(1, 1, 9)]));
    assert!(one(tier.open(&[rows.slice()]).await).is_none());
    assert!(!load_page(tier, &pages[1], &middle, None).await);
    assert_eq!(backlog(tier).await.operations, 0);
}

pub async fn a_slice_that_was_found_empty_is_loaded_by_its_first_changes(tier: Tier<'_>) {
    let [changes, fenced] = [1, 2].map(|id| group(tier, &post(id), &[like(1), like(1)]));
    let offer = async |group: &SliceChanges, fence: Option<Fence>| {
        let unloaded =
            Unloaded { empty: fence.map(|fence| (group.slice(), fence)).into_iter().collect(), force: false };
        match one(tier.accept(std::slice::from_ref(group), &unloaded, u64::MAX).await) {
            Offered::Taken(accepted) => Ok((accepted.loaded, accepted.tally.count())),
            Offered::Opened(fence) => Err(fence),
        }
    };
    let fence = offer(&changes, None).await.unwrap_err();
    assert_eq!(one(tier.open(&[changes.slice()]).await), held(tier, Some(fence.clone())));
    // The Ledger commits a like after it was found empty.
    one(tier.merge(&[group_of(&post(1), LANE, [(users(tier, LANE, 3).remove(2), like(1))])]).await);
    assert_eq!(offer(&changes, Some(fence)).await.ok(), held(tier, Some((true, 3))));
    assert_eq!(head(tier, &post(1)).await, loaded(tier, [like(1); 3]));

    let fence = offer(&fenced, None).await.unwrap_err();
    tier.unload(&[LANE], &[post(2)]).await.unwrap();
    assert_eq!(offer(&fenced, Some(fence.clone())).await.unwrap_err() != fence, tier.is_shared());
    assert_eq!(relay(tier, Keeper::Ledger).await, held(tier, vec![changes]));
}

pub async fn tickets_follow_a_slice_s_states(tier: Tier<'_>) {
    let (subject, mut of_heads, mut of_batches) = (post(1), Vec::new(), Vec::new());
    let look = async || one(tier.heads(&[(&subject, LANE)]).await).1;
    of_heads.push(look().await);
    load(tier, &group(tier, &subject, &[])).await;
    for version in 1..100 {
        let accepted = accept(tier, &group(tier, &subject, &[like(version)]), false).await;
        let (before, after) = (of_heads[of_heads.len() - 1], look().await);
        let is_between = accepted.as_ref().map(|it| before < it.ticket + 1_000 && it.ticket < after + 1_000);
        assert_eq!(is_between, held(tier, Some(true)));
        of_batches.extend(accepted.map(|accepted| accepted.ticket));
        of_heads.push(after);
    }
    tier.unload(&[LANE], std::slice::from_ref(&subject)).await.unwrap();
    of_heads.push(look().await);
    assert_eq!(of_heads.is_sorted_by(|a, b| a < b), tier.is_shared());
    assert!(of_batches.is_sorted_by(|a, b| a < b));
}

pub async fn any_text_is_a_name(tier: Tier<'_>) {
    let mut pairs = Vec::new();
    for (id, name) in awkward_names().iter().flat_map(|id| awkward_names().into_iter().map(move |name| (id, name))) {
        pairs.extend([false, true].map(|visitor| (post(id), User::parse(&name, visitor).unwrap())));
    }
    let groups = pairs.iter().zip(1..).map(|((subject, user), version)| {
        group_of(subject, tier.lanes().of_user(user), [(user.clone(), like(version))])
    });
    let groups: Vec<_> = groups.collect();
    all(tier.accept(&groups, &Unloaded::forced(), u64::MAX).await);
    let wanted: Vec<_> = groups.iter().map(|group| member(tier, group.changes[0].register, false)).collect();
    assert_eq!(all(tier.members(&pairs).await), wanted);

    let named = BTreeSet::from_iter(next_round(tier, 100).await.subjects);
    assert_eq!(named, held(tier, awkward_names().iter().map(post).collect()));
    let (_, taken) = tier.take(&tier.lanes().all().collect::<Vec<_>>(), groups.len(), LONG).await;
    assert_eq!(fold(taken), held(tier, fold(groups)));
}
