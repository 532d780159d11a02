//! The subjects that have changed in a lane, and the rounds in which they are published.

use std::time::Instant;

use super::*;
use crate::live::LEFT_TO_ONE_MS;

async fn change(tier: Tier<'_>, id: &str) {
    accept(tier, &group(tier, &post(id), &[like(1)]), true).await;
}

async fn mark(tier: Tier<'_>, done: &Unpublished) -> Duration {
    one(tier.mark_published(&[(LANE, done.clone())]).await)
}

fn names(round: &Unpublished) -> Vec<&str> {
    BTreeSet::from_iter(round.subjects.iter().map(|subject| subject.id.as_str())).into_iter().collect()
}

pub async fn whatever_may_change_a_count_is_named(tier: Tier<'_>) {
    let rows = |id| group(tier, &post(id), &[like(1)]);
    for id in ["only loaded", "accepted", "merged"] {
        load(tier, &rows(id)).await;
    }
    accept(tier, &rows("accepted"), false).await;
    accept(tier, &rows("left alone"), false).await;
    accept(tier, &rows("forced"), true).await;
    all(tier.merge(&[rows("merged"), rows("merged with no head")]).await);
    all(tier.forget(&[rows("forgotten with no head"), group(tier, &post("only a tombstone"), &[unlike(1)])]).await);

    let round = next_round(tier, 100).await;
    assert_eq!(
        names(&round),
        held(tier, vec!["accepted", "forced", "forgotten with no head", "merged", "merged with no head"])
    );
    mark(tier, &Unpublished { subjects: Vec::new(), lists: Vec::new(), ..round }).await;
    let lanes = all(tier.unpublished(&[0, LANE], 100).await);
    assert_eq!((&lanes[0], names(&lanes[1])), (&Unpublished::default(), names(&round)));
    assert_eq!(mark(tier, &round).await, Duration::ZERO);
    assert_eq!(one(tier.unpublished(&[LANE], 100).await), Unpublished::default());
}

pub async fn a_change_during_a_round_is_in_the_next(tier: Tier<'_>) {
    change(tier, "again").await;
    change(tier, "once").await;
    let first = next_round(tier, 100).await;
    change(tier, "again").await;
    change(tier, "new").await;
    assert_eq!(names(&next_round(tier, 100).await), held(tier, vec!["again", "once"]));
    mark(tier, &first).await;
    let second = next_round(tier, 100).await;
    assert_eq!((names(&second), second.round > first.round), held(tier, (vec!["again", "new"], true)));

    // Another origin was given the first round too, and is slow.
    mark(tier, &first).await;
    assert_eq!(names(&next_round(tier, 100).await), names(&second));
}

pub async fn the_last_of_a_round_are_left_to_one_origin_for_a_while(tier: Tier<'_>) {
    change(tier, "a").await;
    let before = Instant::now();
    let first = next_round(tier, 100).await;
    let second = next_round(tier, 100).await;
    assert_eq!(names(&second), names(&first));
    assert!(before.elapsed() >= held(tier, Duration::from_millis(LEFT_TO_ONE_MS - 2)));

    // An origin that has failed to publish them gives them back.
    mark(tier, &Unpublished { subjects: Vec::new(), ..second }).await;
    assert_eq!(names(&one(tier.unpublished(&[LANE], 100).await)), names(&first));
}

pub async fn a_round_is_given_out_in_portions(tier: Tier<'_>) {
    let groups = Vec::from_iter((0..250).map(|id| group(tier, &post(id), &[like(1)])));
    all(tier.accept(&groups, &Unloaded::forced(), u64::MAX).await);
    let mut published = BTreeSet::new();
    for (size, has_more) in [(100, true), (100, true), (50, false)] {
        let portion = next_round(tier, 100).await;
        assert_eq!((portion.subjects.len(), portion.has_more), held(tier, (size, has_more)));
        mark(tier, &portion).await;
        published.extend(portion.subjects);
    }
    assert_eq!(published, held(tier, (0..250).map(post).collect()));
}

pub async fn the_lag_is_that_of_the_oldest_unpublished_change(tier: Tier<'_>) {
    // The lane's clock counts whole milliseconds.
    const BLUR: Duration = Duration::from_millis(2);
    let timed_change = async |id| {
        let before = Instant::now();
        change(tier, id).await;
        (before, Instant::now())
    };
    let assert_lag = async |(before, after): (Instant, Instant), done: &Unpublished| {
        let least = held(tier, after.elapsed().saturating_sub(BLUR));
        let lags = [mark(tier, done).await, one(tier.unpublished(&[LANE], 100).await).lag];
        let range = least..=held(tier, before.elapsed() + BLUR);
        assert!(lags.iter().all(|lag| range.contains(lag)), "{lags:?} are not in {range:?}");
    };
    let oldest = timed_change("a").await;
    tokio::time::sleep(10 * BLUR).await;
    change(tier, "b").await;
    let round = next_round(tier, 100).await;
    let later = timed_change("c").await;
    tokio::time::sleep(10 * BLUR).await;

    assert_lag(oldest, &Unpublished { subjects: Vec::new(), ..round.clone() }).await;
    assert_lag(oldest, &Unpublished { subjects: vec![post("b")], ..round.clone() }).await;
    assert_lag(later, &round).await;
}
