//! The cases of [`CountTables`](crate::ledger::CountTables).

use seawall_shared::ids::Id;

use super::*;
use crate::ledger::{Chosen, Fact, Repairs, Sum};

impl dyn Tested + '_ {
    async fn store_sum(&self, id: &str, likes: i64, revision: u64) {
        self.store_sums(&[(&post(id), Sum { likes, revision })], false).await.unwrap();
    }

    async fn merge_fact(&self, fact: Fact, version: u64) {
        self.merge_facts(&[fact], version, Repairs::default()).await.unwrap();
    }

    async fn chosen(&self, chosen: Chosen, size: usize) -> Vec<(Subject, u64)> {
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
        let StoredCounts { slices, sum, rolled_up, .. } = counts.remove(&post("a")).unwrap();
        assert_eq!((slices, sum.likes, rolled_up, counts.len()), (vec![(lane_of(&fans[0]), told)], likes, None, 0));
        assert_eq!(ledger.sums(&[&post("a"), &post("none")]).await.unwrap(), [(post("a"), sum)]);
        assert!(sum.revision > std::mem::replace(&mut revision, sum.revision));
    }
}

pub async fn the_sum_of_the_higher_revision_stays(ledger: &dyn Tested) {
    let start_us = ledger.now_us().await.unwrap();
    let steps = [
        (5, 3, false, (5, 3)),
        (9, 2, false, (5, 3)),
        (6, 3, false, (6, 3)),
        (4, 7, false, (4, 7)),
        (1, 1, true, (1, 1)),
    ];
    for (likes, revision, force, expected) in steps {
        ledger.store_sums(&[(&post("a"), Sum { likes, revision })], force).await.unwrap();
        let rolled_up = ledger.stored("a").await.rolled_up.unwrap();
        assert_eq!((rolled_up.sum.likes, rolled_up.sum.revision), expected);
        assert!((start_us..=ledger.now_us().await.unwrap()).contains(&rolled_up.at_us));
    }
}

pub async fn the_top_includes_bases(ledger: &dyn Tested) {
    let elsewhere = Subject::parse("goods", "x").unwrap();
    ledger.merge_facts(&[Fact::Base(post("both"), 4), Fact::Base(elsewhere, 99)], 1, Repairs::default()).await.unwrap();
    for (id, likes) in [("a", 5), ("B", 5), ("both", 2), ("few", 1), ("none", 0), ("damaged", -1)] {
        ledger.store_sum(id, likes, 1).await;
    }
    let top = [("both", 6), ("B", 5), ("a", 5), ("few", 1)].map(|(id, total)| (post(id).id, total));
    assert_eq!(ledger.top(&post("a").ns, 9).await.unwrap(), top);
    assert_eq!(ledger.top(&post("a").ns, 2).await.unwrap(), top[..2]);
}

pub async fn subjects_are_chosen_and_paged(ledger: &dyn Tested) {
    let goods = Subject::parse("goods", "z").unwrap();
    ledger.apply(&AWKWARD.map(|id| [by(id, "ann", like(1)), by(id, "bob", like(1))]).concat()).await;
    ledger.merge_facts(&[Fact::Base(goods.clone(), 7), Fact::Base(post("1"), 8)], 1, Repairs::default()).await.unwrap();
    ledger.store_sum("A", 2, 2).await;
    ledger.store_sum("a", 2, 2).await;
    let since = Chosen::ChangedSince(ledger.now_us().await.unwrap());
    ledger.store_sum("a", 3, 3).await;
    ledger.merge_fact(Fact::Base(post("1"), 9), 2).await;

    let mut all = vec![(goods.clone(), 7)];
    all.extend(AWKWARD.map(|id| (post(id), if id == "1" { 9 } else { 0 })));
    let cases = [
        (Chosen::All, all, (4, 5)),
        (Chosen::WithBase, vec![(goods, 7), (post("1"), 9)], (2, 0)),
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
        .store_sums(&Vec::from_iter(changed.iter().map(|(subject, _)| (subject, Sum::default()))), false)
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
        ledger.recount(&slice(id, "ann")).await.unwrap();
        let StoredCounts { slices, sum, .. } = ledger.stored(id).await;
        assert_eq!(slices, [(lane_of(&fans[0]), tally(registers.into_iter().filter(|_| id != "no rows")))], "{id}");
        assert!(sum.revision > before);
    }
    assert_eq!(ledger.miscounted(&ids.map(post)).await, []);
}

pub async fn bases_aliases_and_bans_are_registers(ledger: &dyn Tested) {
    ledger.store_sum("a", 3, 1).await;
    // Each step is a version, a value, and the value that must stand afterwards.
    for (version, value, stands) in [(5, 1, 1), (4, 2, 1), (5, 0, 1), (5, 2, 2), (7, 0, 0), (6, 2, 0), (7, 1, 1)] {
        let alias = |value: u64| [None, Some("B'"), Some("a\\")][value as usize].map(|id| Id::parse(id).unwrap());
        let facts =
            [Fact::Base(post("a"), value), Fact::Alias(post("a"), alias(value)), Fact::Ban(user("ann"), value > 0)];
        ledger.merge_facts(&facts, version, Repairs::default()).await.unwrap();
        let stored = ledger.stored("a").await;
        assert_eq!((stored.base, stored.alias, stored.rolled_up.unwrap().sum.likes), (stands, alias(stands), 3));
        assert_eq!(ledger.is_banned(&user("ann")).await.unwrap(), stands > 0);
    }
    assert!(!ledger.is_banned(&visitor("ann")).await.unwrap());
    // A subject's two registers have a version each.
    ledger.merge_fact(Fact::Alias(post("b"), Some(post("a").id)), 9).await;
    ledger.merge_fact(Fact::Base(post("b"), 4), 1).await;
    let stored = ledger.stored("b").await;
    assert_eq!((stored.base, stored.alias), (4, Some(post("a").id)));
}
