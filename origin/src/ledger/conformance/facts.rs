//! The cases of [`FactTable`](crate::ledger::FactTable).

use std::time::Duration;

use futures_util::future::join_all;

use super::*;
use crate::ledger::{Fact, FactKind};

pub fn fact(kind: FactKind, name: &str, value: &str, version: u64) -> Fact {
    Fact { kind, name: name.into(), value: value.into(), version }
}

pub async fn a_fact_is_a_register(ledger: &dyn Tested) {
    let names = ["a".to_owned(), "none".to_owned()];
    // Each step is a version, a value, and the value that must stand afterwards.
    for (version, value, stands) in [(5, "B'", "B'"), (4, "z", "B'"), (5, "", "B'"), (5, "a\\", "a\\"), (7, "", "")] {
        ledger.merge_facts(&[fact(FactKind::Alias, "a", value, version)]).await.unwrap();
        let found = ledger.named_facts(FactKind::Alias, &names).await.unwrap();
        assert_eq!(found, [fact(FactKind::Alias, "a", stands, version.max(5))]);
    }
    assert_eq!(ledger.named_facts(FactKind::Ban, &names).await.unwrap(), []);
}

pub async fn a_fact_is_claimed_once(ledger: &dyn Tested) {
    let claims = ["a", "b", "c", "d"].map(async |value| {
        ledger.claim_fact(&fact(FactKind::Key, "users", value, 1)).await.unwrap();
        ledger.facts(FactKind::Key, "", 9).await.unwrap()
    });
    let seen = join_all(claims).await;
    assert!(seen[0].len() == 1 && seen.iter().all(|facts| *facts == seen[0]), "{seen:?}");
}

pub async fn facts_are_paged_by_kind_and_found_when_they_change(ledger: &dyn Tested) {
    let bans = AWKWARD.map(|name| fact(FactKind::Ban, name, name, 1));
    ledger.merge_facts(&bans).await.unwrap();
    let page = async |after: Option<&Fact>, limit| {
        ledger.facts(FactKind::Ban, after.map_or("", |fact| &fact.name), limit).await.unwrap()
    };
    // This is long ago as a date, and as Unix microseconds too.
    ledger.tamper("UPDATE facts SET changed_at=20000101000000").await;
    let news = [fact(FactKind::Alias, "a", "b", 1), fact(FactKind::Ban, "a", "0", 2)];
    ledger.merge_facts(&news[..1]).await.unwrap();
    assert_eq!(paged(3, page).await, bans);

    ledger.merge_facts(&news[1..]).await.unwrap();
    let mut changed = ledger.changed_facts(Duration::from_secs(600), 99).await.unwrap();
    changed.sort_by_key(|fact| fact.kind);
    assert_eq!(changed, news);
    ledger.tamper("UPDATE facts SET kind='future' WHERE kind='alias'").await;
    assert_eq!(ledger.changed_facts(Duration::from_secs(600), 99).await.unwrap(), news[1..]);
}
