//! The cases of [`SumTables`](crate::ledger::SumTables).

use super::*;
use crate::ledger::{Order, Scored, Stretch};
use crate::model::{Buckets, Window};
use crate::support::clock;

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
        let scored = Some(Scored { count: likes as u64, score: Some(-likes), ranks: [0; 4] });
        ledger.store_sums(&[(&post("a"), Summary { scored, ..summary(likes, revision) })], force).await.unwrap();
        let rolled_up = ledger.rolled_up(&[&post("a")]).await.unwrap()[&post("a")];
        assert_eq!((rolled_up.sum.likes, rolled_up.sum.revision), expected);
        assert!((start_us..=ledger.now_us().await.unwrap()).contains(&rolled_up.at_us));
        let top = ledger.top(&post("a").ns, Order::Score, 9).await.unwrap();
        assert_eq!(top, [(post("a").id, expected.0 as u64, -expected.0)]);
    }
}

pub async fn the_top_includes_bases(ledger: &dyn Tested) {
    let elsewhere = Subject::parse("goods", "x").unwrap();
    ledger.merge_bases(&[(post("both"), 4), (elsewhere, 99)], 1, Repairs::default()).await.unwrap();
    for (id, likes) in [("a", 5), ("B", 5), ("both", 2), ("few", 1), ("none", 0), ("damaged", -1)] {
        ledger.store_sum(id, likes, 1).await;
    }
    let top = [("both", 6), ("B", 5), ("a", 5), ("few", 1)].map(|(id, total)| (post(id).id, total, total as i64));
    assert_eq!(ledger.top(&post("a").ns, Order::Count, 9).await.unwrap(), top);
    assert_eq!(ledger.top(&post("a").ns, Order::Count, 2).await.unwrap(), top[..2]);
}

pub async fn scores_have_a_top_of_their_own(ledger: &dyn Tested) {
    for (id, score) in [("a", Some(2)), ("B", Some(2)), ("hated", Some(-9)), ("even", Some(0)), ("unliked", None)] {
        let scored = Some(Scored { count: 9, score, ranks: [0; 4] });
        ledger.store_sums(&[(&post(id), Summary { scored, ..summary(9, 1) })], false).await.unwrap();
    }
    let top = [("B", 2), ("a", 2), ("even", 0), ("hated", -9)].map(|(id, score)| (post(id).id, 9, score));
    assert_eq!(ledger.top(&post("a").ns, Order::Score, 9).await.unwrap(), top);
}

pub async fn a_window_s_index_is_read_by_stretches(ledger: &dyn Tested) {
    let (now_us, mut buckets) = (clock::now_us(), Buckets::default());
    buckets.at(now_us, now_us).unwrap().add_likes(Value::new(2, 3), 4);
    for (id, rank) in [("a", 11), ("B", 11), ("c", 10), ("d", 19), ("e", 20), ("f", 30), ("in no window", 0)] {
        // Only the day has these ranks, and the scores have them 100 higher.
        let scored = Some(Scored { count: 1, score: Some(1), ranks: [0, rank + 100, 0, 0] });
        let summary = Summary { buckets: buckets.clone(), ranks: [0, rank, 0, 0], scored, ..summary(1, 1) };
        ledger.store_sums(&[(&post(id), summary)], false).await.unwrap();
    }
    for (order, shift) in [(Order::Count, 0), (Order::Score, 100)] {
        let read = async |window, stretches: &[(u64, u64, Option<&str>)], limit| {
            let stretch = |&(from, to, after): &(u64, u64, Option<&str>)| Stretch {
                ranks: from + shift..to + shift,
                after: after.map(|id| post(id).id),
            };
            let stretches = Vec::from_iter(stretches.iter().map(stretch));
            let mut found = ledger.ranked(&post("a").ns, (order, window), &stretches, limit).await.unwrap();
            assert!(found.iter().all(|candidate| candidate.buckets == buckets));
            found.sort_by_key(|candidate| (candidate.rank - shift) / 10);
            String::from_iter(found.iter().map(|candidate| candidate.id.as_str()))
        };
        assert_eq!(read(Window::Day, &[(10, 20, None), (20, 30, None)], 9).await, "cBade");
        assert_eq!(read(Window::Day, &[(10, 20, None), (30, 40, None)], 2).await, "cBf");
        assert_eq!(read(Window::Day, &[(11, 20, Some("B"))], 9).await, "ad");
        assert_eq!(read(Window::Hour, &[(10, 40, None)], 9).await, "");
    }
}
