//! What must hold once the faults and the traffic are over, with the reconciler never having mended anything.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use seawall_shared::freshness::{COUNT, ITEM};
use seawall_shared::ids::Subject;
use seawall_shared::register::Register;

use super::history::{Deed, Violation, verb};
use super::rules::Writes;
use super::site::{Site, post};
use super::traffic::call;
use super::{eventually, pause};
use crate::ledger::{Purpose, Queue};
use crate::model::Tally;
use crate::support::simulation::elapsed_ms;
use crate::upkeep::reconciler::Scope;

const RECOVERY_PATIENCE: Duration = Duration::from_secs(60);
/// For one server.
const MOST_CALLS_IN_A_SECOND: u64 = 3_000;

pub async fn check(site: &Site) -> Result<(), Violation> {
    // A click that was given up may still be on its way.
    pause(600..601).await;
    let new_item = post("new");
    call(site, site.any_origin(), &new_item, Deed::WriteItem(1)).await;
    ensure(
        eventually(RECOVERY_PATIENCE, async || is_drained(site).await).await,
        "recovers",
        None,
        "work is still queued",
    )?;
    // Another origin may still be replaying the item's repair, which would void a load.
    pause(100..101).await;
    final_state(site).await?;
    one_load(site, &new_item).await?;
    every_origin_serves_the_truth(site).await?;
    tiers_agree(site).await
}

pub async fn tiers_agree(site: &Site) -> Result<(), Violation> {
    let origin = site.any_origin();
    let report = origin.ask(origin.app.core.reconciler.reconcile(Scope { all: true, dry_run: true }, &|_, _| {})).await;
    let report = report.unwrap().unwrap().unwrap();
    ensure(report.repaired == 0, "tiers agree", None, format!("the reconciler finds {} differences", report.repaired))?;
    let calls = site.servers().map(|server| server.condition().most_calls_in_a_second).max().unwrap();
    ensure(calls <= MOST_CALLS_IN_A_SECOND, "bounded", None, format!("a server got {calls} calls in a second"))
}

pub fn ensure(
    holds: bool,
    rule: &'static str,
    subject: Option<&Subject>,
    detail: impl ToString,
) -> Result<(), Violation> {
    holds.then_some(()).ok_or_else(|| Violation::new(rule, subject, detail))
}

pub async fn is_drained(site: &Site) -> bool {
    let (origin, lanes) = (site.any_origin(), Vec::from_iter(site.shape.lanes.all()));
    let backlogs = origin.ask(origin.app.core.live.backlogs(&lanes)).await.unwrap();
    let queues = [Queue::Repairs, Queue::RollUps, Queue::StuckLikes, Queue::StuckSums];
    let lengths = join_all(queues.map(|queue| site.truth.length(queue))).await;
    let operations = backlogs.into_iter().map(|backlog| backlog.map(|backlog| backlog.operations));
    operations.chain(lengths).all(|waiting| waiting.is_ok_and(|waiting| waiting == 0))
}

async fn final_state(site: &Site) -> Result<(), Violation> {
    let pairs = site.history.change(|history| Writes::new(history, &site.shape).pairs());
    let stored = site.truth.registers(Purpose::Likes, &pairs).await.unwrap();
    site.history.change(|history| {
        let (writes, now) = (Writes::new(history, &site.shape), elapsed_ms()..elapsed_ms());
        pairs.iter().zip(stored).try_for_each(|((subject, user), register)| {
            let last = register.and_then(Register::said);
            let detail = format_args!("in the end {} {}", user.name(), verb(last));
            ensure(writes.allows(subject, user, |said| said == last, &now), "final state", Some(subject), detail)
        })
    })
}

async fn one_load(site: &Site, item: &Subject) -> Result<(), Violation> {
    let origins = site.origins();
    let loads = || origins.iter().map(|origin| origin.app.core.ledger.round_trips(Purpose::Items)).sum::<u64>();
    let is_quiet = origins
        .iter()
        .all(|origin| origin.app.core.hot.promoted().is_empty() && !origin.app.core.doubts.cover_total(item));
    let (before, readers) = (loads(), origins.iter().cycle().take(3 * origins.len()));
    join_all(readers.map(|origin| call(site, origin.clone(), item, Deed::ReadItem))).await;
    let (loads, most) = (loads() - before, if site.shape.primaries > 0 { 1 } else { origins.len() as u64 });
    ensure(!is_quiet || loads <= most, "one load", Some(item), format!("{loads} loads"))
}

async fn every_origin_serves_the_truth(site: &Site) -> Result<(), Violation> {
    let subjects =
        site.history.change(|history| BTreeSet::from_iter(history.calls.iter().map(|call| call.subject.clone())));
    let subjects = Vec::from_iter(subjects);
    let ids = Vec::from_iter(subjects.iter().map(|subject| subject.id.clone()));

    let mut wrong = None;
    let is_right = async || {
        // A write that was refused may land at any time, so the truth is read anew for each try.
        let counts = site.truth.counts(Purpose::Counts, &Vec::from_iter(&subjects)).await.unwrap();
        let items = site.truth.items(&subjects[0].ns, &ids).await.unwrap();
        for origin in site.origins() {
            let served = async {
                (origin.app.core.counts.read(&subjects).await, origin.app.items.cache.get_many(&subjects).await)
            };
            let (totals, bodies) = origin.ask(served).await.unwrap();
            for ((subject, total), item) in subjects.iter().zip(totals).zip(bodies) {
                let count =
                    total.ok().filter(|total| COUNT.is_fresh(total.age_ms)).map(|total| total.value.tally.clone());
                let body = item
                    .ok()
                    .filter(|item| ITEM.is_fresh(item.age_ms))
                    .map(|item| item.value.map(|item| item.body().clone()));
                let mut likes = Tally::default();
                counts
                    .get(subject)
                    .into_iter()
                    .flat_map(|stored| &stored.slices)
                    .for_each(|(_, slice)| likes.add(slice));
                let stored = items.iter().find(|(id, _)| *id == subject.id).map(|(_, body)| body.clone());
                let (served, truth) = ((count, body), (Some(likes), Some(stored)));
                if served != truth {
                    let detail = format!(
                        "origin {} serves {served:?} as fresh, and the Ledger has {truth:?}",
                        origin.host.number
                    );
                    wrong = Some(Violation::new("recovers", Some(subject), detail));
                    return false;
                }
            }
        }
        true
    };
    if eventually(Duration::from_secs(10), is_right).await { Ok(()) } else { Err(wrong.unwrap()) }
}
