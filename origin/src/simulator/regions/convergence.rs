//! What must hold once the regions that are left can reach each other again.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use seawall_shared::freshness::COUNT;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::operators::{bots, pages};
use crate::ledger::{Kind, Record};
use crate::simulator::ending::{ensure, is_drained, tiers_agree};
use crate::simulator::history::{Deed, History, Violation, verb};
use crate::simulator::rules::Writes;
use crate::simulator::site::{Shape, Site};
use crate::simulator::traffic::shared_subjects;
use crate::simulator::{eventually, pause};
use crate::support::simulation::elapsed_ms;

const PATIENCE: Duration = Duration::from_secs(120);

/// What one region holds. Tombstones are left out, since they expire and are erased at other times in each.
#[derive(Debug, PartialEq)]
struct Holdings {
    likes: BTreeMap<(Subject, User), Register>,
    bases: BTreeMap<Subject, u64>,
    /// What each page stands for.
    targets: [Subject; 4],
    bans: [bool; 2],
}

pub async fn check(sites: &[Site], history: &History, shape: &Shape) -> Result<(), Violation> {
    ensure(history.panic.is_none(), "stays up", None, history.panic.clone().unwrap_or_default())?;
    let falls_quiet = eventually(PATIENCE, async || {
        let before = activity(sites).await;
        // Longer than a follower takes to get over a cut link.
        pause(5_000..5_001).await;
        before.is_some() && activity(sites).await == before
    });
    let falls_quiet = tokio::time::timeout(PATIENCE, falls_quiet).await.is_ok_and(|is_quiet| is_quiet);
    ensure(falls_quiet, "nothing circles", None, "the logs go on growing, or work is still queued")?;

    let held = join_all(sites.iter().map(holdings)).await;
    for other in &held[1..] {
        let mut pairs = held[0].likes.keys().chain(other.likes.keys());
        if let Some(pair @ (subject, user)) = pairs.find(|pair| held[0].likes.get(pair) != other.likes.get(pair)) {
            let [one, other] = [&held[0], other].map(|held| held.likes.get(pair));
            return Err(Violation::new("regions agree", Some(subject), format!("{user:?} has {one:?} and {other:?}")));
        }
        ensure(*other == held[0], "regions agree", None, format_args!("{:?}\nand {other:?}", held[0]))?;
    }
    the_later_click_has_won(&held[0], history, shape)?;
    rulings_hold(&held[0], history)?;
    for site in sites {
        serves(site, &held[0]).await?;
        tiers_agree(site).await?;
    }
    Ok(())
}

/// The ends of the logs, or `None` while work is queued.
async fn activity(sites: &[Site]) -> Option<Vec<Vec<(Lane, u64)>>> {
    let mut heads = Vec::new();
    for site in sites {
        (is_drained(site).await && site.truth.count_running_jobs().await.unwrap() == 0).then_some(())?;
        heads.push(site.truth.log_heads().await.unwrap().numbers);
    }
    Some(heads)
}

async fn holdings(site: &Site) -> Holdings {
    let (facts, mut likes, mut bases) = (site.any_origin().app.core.facts.clone(), BTreeMap::new(), BTreeMap::new());
    for kind in [Kind::Likes, Kind::Bases] {
        for record in site.truth.records(kind, None, usize::MAX).await.unwrap() {
            match record {
                Record::Like(subject, like) if like.register.liked() => {
                    _ = likes.insert((subject, like.user), like.register)
                }
                Record::Base(subject, total, _) => _ = bases.insert(subject, total),
                _ => {}
            }
        }
    }
    let targets = pages().map(|page| facts.aliases().resolve(&page).clone());
    Holdings { likes, bases, targets, bans: bots().map(|bot| facts.is_banned(&bot)) }
}

fn the_later_click_has_won(held: &Holdings, history: &History, shape: &Shape) -> Result<(), Violation> {
    let (writes, now) = (Writes::new(history, shape), elapsed_ms()..elapsed_ms());
    writes.pairs().iter().filter(|(subject, _)| !pages().contains(subject)).try_for_each(|pair @ (subject, user)| {
        let last = held.likes.get(pair).and_then(|register| register.said());
        let detail = format_args!("in the end {} {}", user.name(), verb(last));
        ensure(writes.allows(subject, user, |said| said == last, &now), "final state", Some(subject), detail)
    })
}

fn rulings_hold(held: &Holdings, history: &History) -> Result<(), Violation> {
    for (subject, user) in held.likes.keys() {
        let is_alias = pages().iter().zip(&held.targets).any(|(page, target)| page == subject && target != subject);
        let is_banned = bots().iter().zip(held.bans).any(|(bot, is_banned)| bot == user && is_banned);
        ensure(!is_alias && !is_banned, "rulings hold", Some(subject), format_args!("it keeps a like by {user:?}"))?;
    }
    for call in history.calls.iter().filter(|call| call.seen().is_some()) {
        if let Deed::Click { user, .. } = &call.deed
            && user.name().starts_with("fan")
        {
            let is_kept = held.likes.keys().any(|(_, liker)| liker == user);
            ensure(is_kept, "rulings hold", Some(&call.subject), format_args!("a merge lost the like by {user:?}"))?;
        }
    }
    Ok(())
}

async fn serves(site: &Site, held: &Holdings) -> Result<(), Violation> {
    let stands_for = |subject: &Subject| {
        pages().iter().position(|page| page == subject).map_or(subject.clone(), |place| held.targets[place].clone())
    };
    for (subject, origin) in pages().iter().chain(&shared_subjects()).zip(site.origins().iter().cycle()) {
        let likes = held.likes.keys().filter(|(liked, _)| *liked == stands_for(subject)).count() as u64;
        let bases = held.bases.iter().filter(|(based, _)| stands_for(based) == stands_for(subject));
        let (truth, total) =
            (likes + bases.map(|(_, base)| base).sum::<u64>(), origin.app.core.counts.read_one(subject));
        let total = origin.ask(total).await.unwrap().ok().filter(|total| COUNT.is_fresh(total.age_ms));
        let served = total.map(|total| total.value.count());
        ensure(served == Some(truth), "recovers", Some(subject), format_args!("{served:?} is served for {truth}"))?;
    }
    Ok(())
}
