//! What `./x simulate` runs. It is a test because only tests have tokio's paused clock, and the stores in memory.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Fault, Plan, run};
use crate::support::Defence;

const DEFENCES: [(&str, Defence); 5] = [
    ("failovers", Defence::Failovers),
    ("click-order", Defence::ClickOrder),
    ("measured-age", Defence::MeasuredAge),
    ("smaller-batches", Defence::SmallerBatches),
    ("unreadable-rows", Defence::UnreadableRows),
];
const SEEDS_NAMED: usize = 12;

/// A seed that broke a rule, and the story of how.
pub struct Failure {
    pub seed: u64,
    pub rule: &'static str,
    pub story: String,
}

/// Runs `runs` seeds from the plan's on, on every core. The failures are in the order of their seeds.
pub fn run_many(plan: Plan, runs: u64) -> Vec<Failure> {
    let (next, failures) = (AtomicU64::new(plan.seed), Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < plan.seed + runs) {
            let (rule, story) = match std::panic::catch_unwind(|| run(Plan { seed, ..plan })) {
                Ok((_, None)) => continue,
                Ok((history, Some(broken))) => {
                    (broken.rule, format!("{}\n{}", history.leading_to(&broken), broken.detail))
                }
                Err(_) => ("stays up", "the run panicked".into()),
            };
            failures.lock().push(Failure { seed, rule, story: format!("Seed {seed} breaks \"{rule}\".\n\n{story}\n") });
        }
    };
    std::thread::scope(|threads| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = threads.spawn(work))
    });
    let mut failures = failures.into_inner();
    failures.sort_by_key(|failure| failure.seed);
    failures
}

fn choice<T: Copy>(variable: &str, choices: &[(&str, T)]) -> Option<T> {
    let name = std::env::var(variable).ok()?;
    let found = choices.iter().find(|(each, _)| *each == name).map(|(_, choice)| *choice);
    let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
    assert!(found.is_some(), "\"{name}\" is not one of {}", names.join(", "));
    found
}

#[test]
#[ignore = "./x simulate runs it"]
fn simulate() {
    let number = |variable| std::env::var(variable).map_or(1, |number| number.parse::<u64>().unwrap());
    let fault = choice("SEAWALL_FAULT", &Fault::ALL.map(|fault| (fault.name(), fault)));
    let has_regions = std::env::var_os("SEAWALL_REGIONS").is_some();
    let (plan, runs) = (
        Plan { seed: number("SEAWALL_SEED"), fault, without: choice("SEAWALL_WITHOUT", &DEFENCES), has_regions },
        number("SEAWALL_RUNS"),
    );
    let failures = run_many(plan, runs);
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    failures.iter().for_each(|failure| by_rule.entry(failure.rule).or_default().push(failure));
    by_rule.values().for_each(|failures| println!("{}", failures[0].story));
    for (rule, failures) in by_rule {
        let seeds = Vec::from_iter(failures.iter().take(SEEDS_NAMED).map(|failure| failure.seed.to_string()));
        println!("\"{rule}\" is broken by {} seeds, starting with {}", failures.len(), seeds.join(", "));
    }
    println!("{} of {runs} seeds broke a rule.", failures.len());
    assert!(failures.is_empty());
}
