//! Three regions that follow each other, with partitions between them, faults inside them, and clocks that differ.

mod convergence;
mod network;
mod operators;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::task::JoinSet;

pub use self::network::{Membership, Network};
use super::faults::Fault;
use super::history::{Answer, History, Violation};
use super::pause;
use super::site::{Shape, Site};
use super::traffic::{browse, user};

const NAMES: [&str; 3] = ["east", "west", "north"];
const USERS: usize = 3;
const MOST_SKEW_MS: i64 = 2_000;

pub async fn run() -> (History, Option<Violation>) {
    let (network, has_reactions) = (Arc::<Network>::default(), fastrand::bool());
    let mut sites = Vec::new();
    for number in 0..NAMES.len() {
        let (mut shape, skew_ms) = (Shape::at_random(|_| true), fastrand::i64(-MOST_SKEW_MS..=MOST_SKEW_MS));
        shape.skews_ms.truncate(2);
        shape.skews_ms.iter_mut().for_each(|own_ms| *own_ms += skew_ms);
        let membership = Membership { number, network: network.clone() };
        sites.push(Site::start(Shape { has_reactions, has_crowd: false, ..shape }, Some(membership)).await);
        network.join(number, &sites[number]);
    }

    let (mut clients, is_over) = (JoinSet::new(), Arc::<AtomicBool>::default());
    for number in 0..=USERS {
        let (network, is_over) = (network.clone(), is_over.clone());
        clients.spawn(async move {
            while !is_over.load(Relaxed) {
                let site = fastrand::choice(network.sites()).unwrap();
                match number {
                    USERS => operators::act(&site).await,
                    _ => browse(&site, &user(format!("u{number}"))).await,
                }
            }
        });
    }
    let (result, ()) = tokio::join!(strike_inside(&sites), network.partition_now_and_then());
    let lost = (fastrand::u8(..3) == 0).then(|| fastrand::usize(..NAMES.len()));
    if let Some(number) = lost {
        network.lose(number);
        pause(0..2_000).await;
    }
    is_over.store(true, Relaxed);
    clients.join_all().await;
    network.heal();

    let history = joined_history(&sites, lost);
    let skews_ms = sites.iter().flat_map(|site| site.shape.skews_ms.clone()).collect();
    let shape = Shape { skews_ms, ..sites[0].shape.clone() };
    let result = async { result.and(convergence::check(&network.sites(), &history, &shape).await) }.await;
    network.dissolve();
    (history, result.err())
}

async fn strike_inside(sites: &[Site]) -> Result<(), Violation> {
    pause(300..1_500).await;
    let site = fastrand::choice(sites).unwrap();
    let fitting = Vec::from_iter(Fault::ALL.into_iter().filter(|fault| fault.fits(&site.shape)));
    fastrand::choice(fitting).unwrap().strike(site).await
}

fn joined_history(sites: &[Site], lost: Option<usize>) -> History {
    // A click wins over another region's only by its version, as it does in an outage.
    let mut all = History::default();
    all.outages.push(0..u64::MAX / 2);
    for (number, site) in sites.iter().enumerate() {
        let mut history = site.history.take();
        // What a lost region has acknowledged may never have left it.
        history.calls.iter_mut().filter(|_| lost == Some(number)).for_each(|call| call.answer = Answer::None);
        all.absorb(NAMES[number], history);
    }
    all
}
