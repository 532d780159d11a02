//! The origins' exchange, the pins and the copies.

use super::*;
use crate::live::{CopyKind, CopyRead, Exchange, Pin, Vacancy};

async fn look(tier: Tier<'_>) -> Exchange {
    tier.exchange("onlooker", &[], &[], LONG, 9).await.unwrap()
}

pub async fn origins_hear_each_other(tier: Tier<'_>) {
    let rates = [(post("{a}:b"), 5), (post("*"), 7)];
    let turn = async |promote: &[Subject], cool_down| tier.exchange("a", &rates, promote, cool_down, 2).await.unwrap();
    let own = turn(&[post("dropped")], LONG).await;
    assert_eq!((own.rates, own.promoted), (Vec::new(), held(tier, vec![post("dropped")])));
    // A report lasts only a moment, which a busy machine can miss.
    until(async || {
        turn(&[], LONG).await;
        look(tier).await.rates == held(tier, &rates[..])
    })
    .await;

    let promote = rates.clone().map(|(subject, _)| subject);
    assert_eq!(BTreeSet::from_iter(turn(&promote, 2 * LONG).await.promoted), held(tier, promote.clone().into()));
    turn(&promote[..1], Duration::from_millis(1)).await;
    until(async || look(tier).await.rates.is_empty()).await;
    assert_eq!(look(tier).await.promoted, held(tier, &promote[1..]));
}

pub async fn pins_are_bounded_and_end(tier: Tier<'_>) {
    let pin = async |id, pin| tier.pin(&post(id), pin, 2).await.unwrap();
    let pins = async || BTreeMap::from_iter(look(tier).await.pins);
    let lasting = Pin { expected_rate: 5_000, until_ms: None };
    let timed = Pin { expected_rate: 0, until_ms: Some(crate::support::clock::now_ms() + LONG_MS) };
    assert!(pin("a: b", lasting).await && pin("{b}", lasting).await && !pin("c", lasting).await);
    assert!(pin("{b}", timed).await, "a pin can be changed when there is no room for another");
    assert_eq!(pins().await, [(post("a: b"), lasting), (post("{b}"), timed)].into());

    tier.unpin(&post("a: b")).await.unwrap();
    assert!(pin("c", Pin { until_ms: Some(1), ..timed }).await);
    assert_eq!(pins().await, [(post("{b}"), timed)].into());
}

pub async fn copies_are_apart_and_die_on_time(tier: Tier<'_>) {
    let (subject, lanes) = (post("{a}"), tier.copy_lanes(LANE));
    assert_eq!(BTreeSet::from_iter(&lanes).len(), tier.primaries().len());
    let places = [(&subject, 0), (&subject, LANE)];
    let read = async |kind| {
        let values = all(tier.read_copies(kind, &places).await).into_iter().map(|read| match read {
            CopyRead::Found { value, left_ms } => Some((value, (LONG_MS / 2..=LONG_MS).contains(&left_ms))),
            CopyRead::Vacant { .. } => None,
        });
        values.collect::<Vec<_>>()
    };
    let fill = async |kind, lane, life_ms| {
        let CopyRead::Vacant { now_ms } = one(tier.read_copies(kind, &[(&subject, lane)]).await) else { panic!() };
        let vacancy = Vacancy { subject: subject.clone(), lane, dies_at_ms: now_ms + life_ms };
        tier.fill_copies(kind, &[(vacancy, vec![0, 255])]).await;
    };
    let found = held(tier, Some((vec![0, 255], true)));
    fill(CopyKind::Item, LANE, LONG_MS).await;
    fill(CopyKind::Total, 0, LONG_MS).await;
    fill(CopyKind::Total, LANE, 1).await;
    until(async || read(CopyKind::Total).await == [found.clone(), None]).await;
    tier.remove_copies(CopyKind::Total, &places).await;
    assert_eq!(read(CopyKind::Total).await, [None, None]);
    assert_eq!(read(CopyKind::Item).await, [None, found]);
}

pub async fn origins_check_in(tier: Tier<'_>) {
    crate::support::roster::check(tier, tier.is_shared()).await;
}
