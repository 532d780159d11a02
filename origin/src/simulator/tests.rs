//! The seeds that every change must pass, and the proof that the simulator would notice if it did not.

use super::command::run_many;
use super::{Fault, Plan, run};
use crate::support::Defence;

#[test]
fn the_first_seeds_keep_every_rule() {
    let failures = run_many(Plan { seed: 1, ..Plan::default() }, 120);
    assert!(failures.is_empty(), "{}", failures[0].story);
}

#[test]
fn the_first_seeds_of_three_regions_converge() {
    let failures = run_many(Plan { seed: 1, has_regions: true, ..Plan::default() }, 4);
    assert!(failures.is_empty(), "{}", failures[0].story);
}

#[test]
fn seeds_that_reach_a_rare_race_keep_every_rule() {
    for (seed, race) in [
        (457, "the Ledger has a click from a clock that is ahead, and Redis lacks it"),
        (2037, "a click is restamped over one that came just after it, from a clock that is ahead"),
        (2182, "a doubted lane answers a like with its count"),
        (3568, "Redis misses a commit, and then the Ledger goes away"),
        (5163, "a repair is retired before its total is published"),
        (25518, "a hot count's copy is found empty only after a freeze, and filled from a total that trails"),
    ] {
        assert_eq!(run(Plan { seed, ..Plan::default() }).1.map(|broken| broken.detail), None, "{race}");
    }
}

#[test]
fn a_count_forgets_the_likes_that_were_moved_away_while_its_subject_was_an_alias() {
    assert_eq!(run(Plan { seed: 937, has_regions: true, ..Plan::default() }).1.map(|broken| broken.detail), None);
}

#[test]
fn a_seed_repeats_exactly() {
    let history = |seed| std::thread::spawn(move || run(Plan { seed, ..Plan::default() }).0).join().unwrap();
    for seed in 1..=4 {
        assert_eq!(history(seed), history(seed));
    }
    assert_ne!(history(1), history(2));
}

#[test]
fn each_defence_is_missed_when_it_is_taken_out() {
    for (fault, defence, rules) in [
        (
            Fault::LagAndKillPrimary,
            Defence::Failovers,
            &["fresh counts", "fresh items", "own likes", "recovers", "tiers agree"][..],
        ),
        (Fault::LockTable, Defence::ClickOrder, &["final state", "fresh counts", "own likes"]),
        (Fault::LongTail, Defence::MeasuredAge, &["fresh counts"]),
        (Fault::SlowRows, Defence::SmallerBatches, &["goes on"]),
        (Fault::LockRow, Defence::SmallerBatches, &["goes on"]),
        (Fault::DamageRow, Defence::UnreadableRows, &["recovers"]),
    ] {
        let broken = |seed, without| {
            run(Plan { seed, fault: Some(fault), without, has_regions: false }).1.map(|violation| violation.rule)
        };
        let seed = (1..=50).find(|seed| broken(*seed, Some(defence)).is_some_and(|rule| rules.contains(&rule)));
        assert_eq!(seed.map(|seed| broken(seed, None)), Some(None), "{fault:?} without {defence:?}");
    }
}
