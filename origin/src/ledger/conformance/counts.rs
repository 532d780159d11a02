//! The cases of [`CountTables`](crate::ledger::CountTables).

use super::*;
use crate::ledger::Chosen;
use crate::model::Window;
use crate::support::clock;

impl dyn Tested + '_ {
    async fn chosen(&self, chosen: Chosen<'_>, size: usize) -> Vec<(Subject, u64)> {
        let page = async |after: Option<&(Subject, u64)>, limit| {
            self.subjects(chosen, after.map(|row| &row.0), limit).await.unwrap()
        };
        paged(size, page).await
    }
}

pub async fn tallies_are_vectors(ledger: &dyn Tested) {
    let (fans, mut revision) = (neighbours(3), 0);
    let steps: [([Register; 3], i64, &[i64]); 3] = [
        ([like(1), reaction(1, 2, 5), reaction(1, 0, 3)], 3, &[1, 0, 5]),
        ([reaction(2, 1, 1), unlike(2), like(2)], 2, &[-1, 1]),
        ([like(3), like(3), like(3)], 3, &[]),
    ];
    for (registers, likes, reactions) in steps {
        let writes: Vec<_> = fans.iter().zip(registers).map(|(fan, register)| write("a", fan, register)).collect();
        let told = ledger.apply(&writes).await.remove(0).tally;
        assert_eq!((told.likes, told.reactions()), (likes, reactions));
        let mut counts = ledger.counts(Purpose::Counts, &[&post("a"), &post("none"), &post("a")]).await.unwrap();
        let StoredCounts { slices, sum, .. } = counts.remove(&post("a")).unwrap();
        assert_eq!((slices, sum.likes, counts.len()), (vec![(lane_of(&fans[0]), told)], likes, 0));
        assert!(ledger.rolled_up(&[&post("a")]).await.unwrap().is_empty());
        let sums = ledger.sums(&[&post("a"), &post("none")]).await.unwrap();
        let added = &sums[&post("a")];
        assert_eq!(
            (added.tally.reactions(), added.revision, added.members, sums.len()),
            (reactions, sum.revision, 3, 1)
        );
        assert!(sum.revision > std::mem::replace(&mut revision, sum.revision));
    }
}

pub async fn subjects_are_chosen_and_paged(ledger: &dyn Tested) {
    let goods = Subject::parse("goods", "z").unwrap();
    ledger.apply(&AWKWARD.map(|id| [by(id, "ann", like(1)), by(id, "bob", like(1))]).concat()).await;
    ledger.merge_bases(&[(goods.clone(), 7), (post("1"), 8)], 1, Repairs::default()).await.unwrap();
    ledger.store_sum("A", 2, 2).await;
    ledger.store_sum("a", 2, 2).await;
    let since = Chosen::ChangedSince(ledger.now_us().await.unwrap());
    ledger.store_sum("a", 3, 3).await;
    ledger.merge_base(&post("1"), 9, 2).await;

    let mut all = vec![(goods.clone(), 7)];
    all.extend(AWKWARD.map(|id| (post(id), if id == "1" { 9 } else { 0 })));
    let cases = [
        (Chosen::All, all, (4, 5)),
        (Chosen::WithBase, vec![(goods.clone(), 7), (post("1"), 9)], (2, 0)),
        (Chosen::In(&goods.ns), vec![(goods.clone(), 7)], (1, 0)),
        (since, vec![(post("1"), 9), (post("a"), 0)], (2, 3)),
    ];
    for (chosen, subjects, size) in cases {
        assert_eq!((&ledger.chosen(chosen, 1).await, &ledger.chosen(chosen, 5).await), (&subjects, &subjects));
        assert_eq!(ledger.size(chosen).await.unwrap(), size);
    }
}

/// A store may find them in another way than it finds a few.
pub async fn many_changed_subjects_are_paged(ledger: &dyn Tested) {
    ledger.store_sum("12000 and unchanged", 1, 1).await;
    let since = Chosen::ChangedSince(ledger.now_us().await.unwrap());
    let changed: Vec<_> = (10_000..15_500).map(|id| (post(&id.to_string()), 0)).collect();
    ledger
        .store_sums(&Vec::from_iter(changed.iter().map(|(subject, _)| (subject, Summary::default()))), false)
        .await
        .unwrap();
    assert_eq!(ledger.chosen(since, 2_000).await, changed);
}

pub async fn a_census_finds_damage_and_a_recount_mends_it(ledger: &dyn Tested) {
    let ids = ["likes", "members", "no rows", "no tally", "reactions", "sound"];
    let (fans, registers) = (neighbours(4), [like(1), reaction(1, 2, 5), reaction(1, 2, 5), unlike(1)]);
    let writes =
        ids.map(|id| Vec::from_iter(fans.iter().zip(registers).map(|(fan, register)| write(id, fan, register))));
    ledger.apply(&writes.concat()).await;
    assert_eq!(ledger.miscounted(&ids.map(post)).await, []);
    let damage =
        "UPDATE lane_counts SET likes=-4 WHERE id='likes'; UPDATE lane_counts SET members=9 WHERE id='members';
        DELETE FROM likes WHERE id='no rows'; DELETE FROM lane_counts WHERE id='no tally';
        UPDATE lane_counts SET reactions=NULL WHERE id='reactions'";
    ledger.tamper(damage).await;
    assert_eq!(ledger.miscounted(&ids.map(post)).await, ids.map(|id| slice(id, "ann"))[..5]);
    assert_eq!(ledger.miscounted(&[post("sound")]).await, []);

    for id in ids {
        let before = ledger.stored(id).await.sum.revision;
        ledger.recount(lane_of(&fans[0]), &[post(id)]).await.unwrap();
        let StoredCounts { slices, sum, .. } = ledger.stored(id).await;
        assert_eq!(slices, [(lane_of(&fans[0]), tally(registers.into_iter().filter(|_| id != "no rows")))], "{id}");
        assert!(sum.revision > before);
    }
    assert_eq!(ledger.miscounted(&ids.map(post)).await, []);
}

pub async fn a_base_is_a_register(ledger: &dyn Tested) {
    ledger.store_sum("a", 3, 1).await;
    // Each step is a version, a value, and the value that must stand afterwards.
    for (version, value, stands) in [(5, 1, 1), (4, 2, 1), (5, 0, 1), (5, 2, 2), (7, 0, 0), (6, 2, 0), (7, 1, 1)] {
        ledger.merge_base(&post("a"), value, version).await;
        let rolled_up = ledger.rolled_up(&[&post("a")]).await.unwrap()[&post("a")];
        assert_eq!((ledger.stored("a").await.base, rolled_up.sum.likes), (stands, 3));
    }
}

pub async fn buckets_follow_the_likes_that_stand(ledger: &dyn Tested) {
    let (now_us, fans) = (clock::now_us(), neighbours(5));
    let dated = |fan: usize, hours_ago: u64, register| {
        (post("a"), Change { user: fans[fan].clone(), register, at_us: now_us - hours_ago * 3_600_000_000 })
    };
    let windows = async || {
        let buckets = ledger.sums(&[&post("a")]).await.unwrap().remove(&post("a")).unwrap().buckets;
        Window::ALL.map(|window| buckets.within(window, now_us)).map(|tally| [tally.amount(0), tally.amount(1)])
    };
    let ages = [0, 3, 50, 300, 1_000].into_iter().enumerate();
    ledger.apply(&Vec::from_iter(ages.map(|(fan, hours)| dated(fan, hours, like(1))))).await;
    assert_eq!(windows().await, [[1, 0], [2, 0], [3, 0], [4, 0]]);

    // An unlike and a change of reaction touch the bucket of the like, and not that of the present.
    ledger.apply(&[dated(1, 0, unlike(2)), dated(2, 0, reaction(2, 1, 7)), dated(4, 0, unlike(2))]).await;
    let expected = [[1, 0], [1, 0], [1, 7], [2, 7]];
    assert_eq!((windows().await, ledger.miscounted(&[post("a")]).await), (expected, vec![]));

    ledger.tamper("UPDATE lane_counts SET buckets=NULL").await;
    assert_eq!(ledger.miscounted(&[post("a")]).await, [slice("a", "ann")]);
    ledger.recount(lane_of(&fans[0]), &[post("a")]).await.unwrap();
    assert_eq!(windows().await, expected);
}
