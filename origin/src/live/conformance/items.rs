//! Cached items, their leases and filters, and the announcements.

use parking_lot::Mutex;

use super::*;
use crate::live::{Claim, Claiming, FilterStep, Invalidation, LeaseStep};

const HOW: Claiming<'_> =
    Claiming { token: "a", lease_ms: LONG_MS, least_left_ms: 0, due_left_ms: 0, is_filtered: false };
const OTHER: Claiming<'_> = Claiming { token: "b", ..HOW };
const FILTERED: Claiming<'_> = Claiming { is_filtered: true, ..HOW };

/// The life that a value has left is checked here, and then hidden.
async fn claims(tier: Tier<'_>, subjects: &[Subject], how: Claiming<'_>) -> Vec<Claim> {
    let mut claims = all(tier.claim(&subjects.iter().collect::<Vec<_>>(), &how).await);
    for claim in &mut claims {
        if let Claim::Cached { left_ms, .. } = claim {
            assert!((LONG_MS / 2..=LONG_MS).contains(&std::mem::take(left_ms)));
        }
    }
    claims
}

async fn claim(tier: Tier<'_>, subject: &Subject, how: Claiming<'_>) -> Claim {
    claims(tier, std::slice::from_ref(subject), how).await.remove(0)
}

fn shared(tier: Tier<'_>, claim: Claim) -> Claim {
    either(tier, claim, Claim::Unshared)
}

fn value_of(subject: &Subject) -> Vec<u8> {
    [b"\0\xff", subject.id.as_str().as_bytes()].concat()
}

fn cached(tier: Tier<'_>, subject: &Subject, is_won: bool) -> Claim {
    shared(tier, Claim::Cached { value: value_of(subject), left_ms: 0, is_won })
}

async fn fill(tier: Tier<'_>, subjects: &[Subject], token: &str) -> Vec<bool> {
    let steps = subjects.iter().map(|subject| (subject, LeaseStep::Fill { value: value_of(subject), ttl_ms: LONG_MS }));
    all(tier.step_leases(&steps.collect::<Vec<_>>(), token).await)
}

pub async fn one_claim_wins_and_fills(tier: Tier<'_>) {
    let subjects: Vec<_> = awkward_names().iter().map(post).collect();
    let each = |claim: &dyn Fn(&Subject) -> Claim| subjects.iter().map(claim).collect::<Vec<_>>();
    assert_eq!(claims(tier, &subjects, Claiming { lease_ms: 0, ..OTHER }).await, each(&|_| shared(tier, Claim::Taken)));
    assert_eq!(claims(tier, &subjects, HOW).await, each(&|_| shared(tier, Claim::Won)));
    assert_eq!(claims(tier, &subjects, OTHER).await, each(&|_| shared(tier, Claim::Taken)));
    for (token, is_held) in [(OTHER.token, false), (HOW.token, tier.is_shared()), (HOW.token, false)] {
        assert_eq!(fill(tier, &subjects, token).await, vec![is_held; subjects.len()]);
    }
    assert_eq!(claims(tier, &subjects, OTHER).await, each(&|subject| cached(tier, subject, false)));
}

pub async fn a_value_near_its_end_is_loaded_again(tier: Tier<'_>) {
    let [due, spent] = [1, 2].map(post);
    claims(tier, &[1, 2].map(post), HOW).await;
    fill(tier, &[1, 2].map(post), HOW.token).await;
    for is_won in [true, false] {
        assert_eq!(claim(tier, &due, Claiming { due_left_ms: 2 * LONG_MS, ..HOW }).await, cached(tier, &due, is_won));
    }
    assert_eq!(claim(tier, &spent, Claiming { least_left_ms: LONG_MS, ..HOW }).await, shared(tier, Claim::Won));
}

pub async fn a_lease_ends_unless_it_is_renewed(tier: Tier<'_>) {
    let subjects = [1, 2, 3].map(post);
    let [kept, shortened, given_up] = &subjects;
    claims(tier, &subjects, HOW).await;
    let steps = [
        (kept, LeaseStep::Renew { lease_ms: LONG_MS }),
        (shortened, LeaseStep::Renew { lease_ms: 1 }),
        (given_up, LeaseStep::GiveUp),
    ];
    assert_eq!(all(tier.step_leases(&steps, HOW.token).await), [tier.is_shared(); 3]);
    assert_eq!(claim(tier, given_up, OTHER).await, shared(tier, Claim::Won));
    until(async || claim(tier, shortened, OTHER).await == shared(tier, Claim::Won)).await;
    assert_eq!(fill(tier, &subjects, HOW.token).await, [tier.is_shared(), false, false]);
}

pub async fn invalidating_and_flushing_drop_values_and_leases(tier: Tier<'_>) {
    let bystander = [Subject::parse("others", "1").unwrap()];
    claims(tier, &bystander, HOW).await;
    fill(tier, &bystander, HOW.token).await;
    for is_flush in [false, true] {
        let subjects = ["filled", "loading"].map(|id| post(format!("{id} {is_flush}")));
        claims(tier, &subjects, HOW).await;
        assert_eq!(fill(tier, &subjects[..1], HOW.token).await, [tier.is_shared()]);
        let shares = subjects.each_ref().map(|subject| (tier.lanes().home_of(subject), subject.ns.clone()));
        assert_eq!(all(if is_flush { tier.flush(&shares).await } else { tier.invalidate(&subjects).await }).len(), 2);

        assert_eq!(fill(tier, &subjects[1..], HOW.token).await, [false]);
        assert_eq!(claims(tier, &subjects, OTHER).await, [Claim::Won, Claim::Won].map(|claim| shared(tier, claim)));
        assert_eq!(fill(tier, &subjects, OTHER.token).await, [tier.is_shared(); 2]);
    }
    let shares: Vec<_> = tier.lanes().all().map(|lane| (lane, post(1).ns)).collect();
    all(tier.flush(&shares).await);
    assert_eq!(claim(tier, &bystander[0], HOW).await, cached(tier, &bystander[0], false));
}

pub async fn the_filter_excludes_only_what_was_never_written(tier: Tier<'_>) {
    let (ns, written) = (post(1).ns, (0..300).map(post).collect::<Vec<_>>());
    let ids: Vec<_> = written[2..].iter().map(|subject| subject.id.clone()).collect();
    let step = async |token, number, step| tier.build_filter(&ns, token, number, step).await.is_ok();
    let is_due = async || tier.is_filter_due(&ns).await.unwrap();

    assert!(step("a", 0, FilterStep::Begin { ids: 300 }).await);
    assert!(step("a", 1, FilterStep::Add(&ids)).await);
    one(tier.invalidate(&written[..1]).await);
    assert_eq!(is_due().await, tier.is_shared());
    assert_eq!(claim(tier, &post("early"), FILTERED).await, shared(tier, Claim::Won));
    for (token, number) in [("b", 2), ("a", 3)] {
        assert_eq!(step(token, number, FilterStep::Finish).await, !tier.is_shared());
    }
    assert!(step("a", 2, FilterStep::Finish).await && !is_due().await);
    one(tier.invalidate(&written[1..2]).await);
    let won: Vec<_> = written.iter().map(|_| shared(tier, Claim::Won)).collect();
    assert_eq!(claims(tier, &written, FILTERED).await, won);
    assert_eq!(claim(tier, &post("never"), FILTERED).await, shared(tier, Claim::NeverWritten));
    assert_eq!(claim(tier, &post("never"), HOW).await, shared(tier, Claim::Won));

    let flush = async || one(tier.flush(&[(tier.lanes().home_of(&post("new")), ns.clone())]).await);
    flush().await;
    assert_eq!(is_due().await, tier.is_shared());
    assert_eq!(claim(tier, &post("new"), FILTERED).await, shared(tier, Claim::Won));
    assert!(step("c", 0, FilterStep::Begin { ids: 0 }).await);
    flush().await;
    assert_eq!(step("c", 1, FilterStep::Finish).await, !tier.is_shared());
}

pub async fn announcements_are_heard(tier: Tier<'_>) {
    let items = awkward_names().into_iter().map(|id| Invalidation::Item(post(id)));
    let (message, heard) = (items.chain([Invalidation::Everything]).collect::<Vec<_>>(), Mutex::new(Vec::new()));
    let hear = |invalidation| heard.lock().push(invalidation);
    // What is announced before the listener is ready is lost.
    let announce = until(async || {
        tier.announce(&message).await;
        !heard.lock().is_empty()
    });
    tokio::select! {
        () = tier.listen(&hear) => {}
        () = announce => {}
    }
    assert_eq!(heard.lock().get(..message.len()), held(tier, Some(&message[..])));
}
