//! Runs several origins' real protocol code in one thread, on a virtual clock, against stores in memory.
//!
//! A seed decides the shape of the site, the traffic, the faults and every delay, so a failure repeats exactly.
//! `docs/faults.md` says what is simulated, and which rules the history must keep.

mod command;
mod ending;
mod faults;
mod feed;
mod history;
mod regions;
mod rules;
mod site;
mod tests;
mod traffic;

use std::time::Duration;

use tokio::time::sleep;

use self::faults::Fault;
use self::history::{History, Violation};
use self::site::{Shape, Site};
use self::traffic::Traffic;
use crate::support::simulation::simulate;
use crate::support::{Defence, clock};

#[derive(Clone, Copy, Default)]
struct Plan {
    seed: u64,
    /// In place of those that the seed would pick.
    fault: Option<Fault>,
    without: Option<Defence>,
    has_regions: bool,
}

/// What happened, and the first rule that it broke.
fn run(Plan { seed, fault, without, has_regions }: Plan) -> (History, Option<Violation>) {
    if has_regions {
        return simulate(seed, without, regions::run());
    }
    simulate(seed, without, async {
        let shape = Shape::at_random(|shape| fault.is_none_or(|fault| fault.fits(shape)));
        let site = Site::start(shape, None).await;
        if site.shape.has_crowd {
            traffic::import_crowd(&site).await;
        }
        let traffic = Traffic::start(&site);
        let mut result = endure(&site, fault).await;
        traffic.stop().await;
        if result.is_ok() {
            result = ending::check(&site).await;
        }
        let history = site.history.take();
        let violation = rules::check(&history, &site.shape).and(result).err();
        (history, violation)
    })
}

/// One fault, or two in a row, of which the second may come before the site has recovered.
async fn endure(site: &Site, chosen: Option<Fault>) -> Result<(), Violation> {
    for _ in 0..if chosen.is_some() { 1 } else { fastrand::u8(1..=2) } {
        pause(300..1_500).await;
        let fitting = Vec::from_iter(Fault::ALL.into_iter().filter(|fault| fault.fits(&site.shape)));
        chosen.or_else(|| fastrand::choice(fitting)).unwrap().strike(site).await?;
    }
    pause(500..3_000).await;
    Ok(())
}

async fn pause(ms: std::ops::Range<u64>) {
    sleep(Duration::from_millis(fastrand::u64(ms))).await;
}

/// Whether a condition comes true in time.
async fn eventually(patience: Duration, mut is_so: impl AsyncFnMut() -> bool) -> bool {
    for _ in 0..clock::millis(patience) / 250 {
        if is_so().await {
            return true;
        }
        pause(250..251).await;
    }
    false
}
