//! The clients: users who click and read, and a back end that writes items.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::{Register, Value};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::history::{Answer, Call, Deed, Seen};
use super::pause;
use super::site::{Origin, Site, post};
use crate::cache::Aged;
use crate::commit::Cause;
use crate::counts::Total;
use crate::likes::{Click, Said, read_feed};
use crate::model::{Change, SliceChanges};
use crate::support::only;
use crate::support::simulation::elapsed_ms;

const USERS: usize = 4;
const ITEMS: usize = 2;
/// Just too many for a slice that is loaded while its caller waits.
const CROWD: usize = 130;
/// These two are as in the Worker: how long a batch may take, and how much later than it was made a click is dated.
const EDGE_PATIENCE: Duration = Duration::from_millis(2_500);
pub const EDGE_MARGIN_MS: u64 = 100;
/// Far longer than any origin may take.
const CLIENT_PATIENCE: Duration = Duration::from_secs(20);

/// The subjects that all users click on. The first is the most popular.
pub fn shared_subjects() -> [Subject; 3] {
    ["viral", "warm", "cold"].map(post)
}

pub fn user(name: impl AsRef<str>) -> User {
    User::parse(name.as_ref(), false).unwrap()
}

pub struct Traffic {
    clients: JoinSet<()>,
    is_over: Arc<AtomicBool>,
}

impl Traffic {
    pub fn start(site: &Site) -> Self {
        let (mut clients, is_over) = (JoinSet::new(), Arc::<AtomicBool>::default());
        for number in 0..USERS + ITEMS {
            let (site, is_over) = (site.clone(), is_over.clone());
            clients.spawn(async move {
                for turn in 1.. {
                    match number.checked_sub(USERS) {
                        _ if is_over.load(Relaxed) => break,
                        None => browse(&site, &user(format!("u{number}"))).await,
                        Some(item) => keep_item(&site, &post(format!("item{item}")), turn).await,
                    }
                }
            });
        }
        Self { clients, is_over }
    }

    /// Lets the calls end that are under way.
    pub async fn stop(self) {
        self.is_over.store(true, Relaxed);
        self.clients.join_all().await;
    }
}

/// Imports likes, all in one lane.
pub async fn import_crowd(site: &Site) {
    let (lanes, [subject, ..]) = (site.shape.lanes, shared_subjects());
    let lane = lanes.of_user(&user("u0"));
    let users = (0u32..).map(|number| user(format!("fan{number}"))).filter(|user| lanes.of_user(user) == lane);
    let changes = users.take(CROWD).map(|user| Change { user, register: Register::new(true, 1), at_us: 1 }).collect();
    let (origin, groups) = (site.any_origin(), [SliceChanges { subject: subject.clone(), lane, changes }]);
    origin.ask(origin.app.core.committer.commit(&groups, Cause::Import)).await.unwrap().unwrap();
    site.history.change(|history| history.crowd = Some((subject, CROWD as u64)));
}

/// A user makes one call at a time, or hangs up on one before the next.
pub async fn browse(site: &Site, user: &User) {
    pause(1..300).await;
    let subject = match fastrand::u8(..8) {
        0..3 => post(format!("of {}", user.name())),
        3..6 => shared_subjects()[0].clone(),
        _ => fastrand::choice(shared_subjects()).unwrap(),
    };
    let click = |said| Deed::Click { user: user.clone(), said, through_edge: fastrand::bool() };
    let choices = Vec::from_iter(site.shape.values().iter().copied().map(Some).chain([None]));
    let any = || -> Said { choices[fastrand::usize(..choices.len())] };
    let deeds = match fastrand::u8(..8) {
        0 | 1 => vec![click(any())],
        2 => vec![click(any()), Deed::ReadFeed(user.clone())],
        3 => vec![click(any()), Deed::ReadOwnLike(user.clone())],
        4 => {
            let (first, patience) = (any(), Duration::from_millis(fastrand::u64(1..300)));
            call_within(patience, site, site.any_origin(), &subject, click(first)).await;
            std::iter::repeat_with(any).find(|said| *said != first).map(click).into_iter().collect()
        }
        5 => vec![Deed::ReadFeed(user.clone())],
        _ => vec![Deed::ReadCount],
    };
    for deed in deeds {
        call(site, site.any_origin(), &subject, deed).await;
    }
}

async fn keep_item(site: &Site, subject: &Subject, turn: u64) {
    pause(1..400).await;
    let deed = if fastrand::u8(..8) == 0 { Deed::WriteItem(turn) } else { Deed::ReadItem };
    call(site, site.any_origin(), subject, deed).await;
}

/// One batch of likes by new users, one on each subject. Returns those that were acknowledged.
pub async fn burst(site: &Site, subjects: &[Subject]) -> Vec<(Subject, User)> {
    let (origin, start_ms) = (site.any_origin(), elapsed_ms());
    let pairs =
        subjects.iter().zip(0..).map(|(subject, number)| (subject.clone(), user(format!("b{start_ms}.{number}"))));
    let mut pairs = Vec::from_iter(pairs);
    let clicks = pairs.iter().map(|(subject, user)| Click {
        subject: subject.clone(),
        user: user.clone(),
        said: Some(Value::PLAIN),
    });
    let results = origin.ask(origin.app.writer.write(clicks.collect())).await.unwrap();
    let mut results = results.unwrap_or_else(|problem| vec![Err(problem); pairs.len()]).into_iter();
    pairs.retain(|(subject, user)| {
        let answer = results
            .next()
            .unwrap()
            .map_or_else(|problem| Answer::Refused(problem.detail.into()), |_| Answer::Ok(Seen::default()));
        let deed = Deed::Click { user: user.clone(), said: Some(Value::PLAIN), through_edge: false };
        record(site, start_ms, &origin, subject, deed, answer).seen().is_some()
    });
    pairs
}

pub async fn call(site: &Site, origin: Origin, subject: &Subject, deed: Deed) -> Call {
    call_within(CLIENT_PATIENCE, site, origin, subject, deed).await
}

async fn call_within(patience: Duration, site: &Site, origin: Origin, subject: &Subject, mut deed: Deed) -> Call {
    // Nothing tells a frozen origin for how long a direct call has lain in its socket.
    if let Deed::Click { through_edge, .. } = &mut deed {
        *through_edge |= origin.host.is_frozen();
    }
    let (start_ms, (made_at, made_us)) = (elapsed_ms(), (Instant::now(), origin.host.time_us()));
    let (asked, subject_asked, deed_asked) = (origin.clone(), subject.clone(), deed.clone());
    // An origin does not always learn that its client has gone, so the request goes on.
    let request =
        tokio::spawn(async move { asked.ask(answer(&asked, subject_asked, deed_asked, made_at, made_us)).await });
    let answer = match timeout(patience, request).await.map(Result::unwrap) {
        Ok(Some(Ok(seen))) => Answer::Ok(seen),
        Ok(Some(Err(problem))) => Answer::Refused(problem.detail.into()),
        Ok(None) | Err(_) => Answer::None,
    };
    record(site, start_ms, &origin, subject, deed, answer)
}

fn record(site: &Site, start_ms: u64, origin: &Origin, subject: &Subject, deed: Deed, answer: Answer) -> Call {
    let call =
        Call { time: start_ms..elapsed_ms(), origin: origin.host.number, subject: subject.clone(), deed, answer };
    site.history.change(|history| history.calls.push(call.clone()));
    call
}

/// Does what the route does, once it has read and authorised the request.
async fn answer(
    Origin { app, .. }: &Origin,
    subject: Subject,
    deed: Deed,
    made_at: Instant,
    made_us: u64,
) -> Result<Seen, Problem> {
    let counted =
        |total: Aged<Total>| Seen { tally: Some(total.value.tally.clone()), age_ms: total.age_ms, ..Seen::default() };
    Ok(match deed {
        Deed::Click { user, said, through_edge } => {
            // Now and then a batch waits in the edge for the one before it.
            if through_edge && fastrand::u8(..8) == 0 {
                pause(1..600).await;
            }
            let made_by_us = if through_edge { made_us + EDGE_MARGIN_MS * 1_000 } else { u64::MAX };
            let patience = EDGE_PATIENCE.saturating_sub(made_at.elapsed());
            let (results, age_ms) =
                app.writer.write_for_edge(vec![Click { subject, user, said }], patience, made_by_us).await?;
            let outcome = only(results)?;
            Seen { tally: outcome.tally, number: None, age_ms, own: Some(outcome.said), changed: outcome.changed }
        }
        Deed::WriteItem(number) => {
            app.items.write(&subject, Some(number.to_string().as_bytes())).await.map(|()| Seen::default())?
        }
        Deed::ReadCount => app.core.counts.read_one(&subject).await.map(counted)?,
        Deed::ReadOwnLike(user) => {
            Seen { own: Some(only(app.own_likes.read(vec![(subject, user)]).await)?), ..Seen::default() }
        }
        Deed::ReadFeed(user) => {
            let (totals, own) = read_feed(&app.core.counts, &app.own_likes, &[subject], &user).await;
            only(totals).map(|total| Seen { own: own[0], ..counted(total) })?
        }
        Deed::ReadItem => {
            let item = app.items.cache.get(&subject).await?;
            let number = item.value.map_or(0, |item| serde_json::from_slice(item.body()).unwrap());
            Seen { number: Some(number), age_ms: item.age_ms, ..Seen::default() }
        }
    })
}
