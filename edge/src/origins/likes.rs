//! Sends a batch of likes, so that it is applied at most once and never after its callers were answered.

use std::collections::BTreeMap;
use std::rc::Rc;

use seawall_shared::bodies::Outcome;
use seawall_shared::problem::Problem;
use seawall_shared::wire::{COUNT_AGE_HEADER, Click, LIKES_PATH, LikeBatch, UNAPPLIED_HEADER};

use super::failover::Origins;
use super::messages::{answers, to_json};
use super::origin::{Origin, PROBE_MS};
use crate::acknowledged::{Acknowledged, Dated, Turn};
use crate::batcher::{Answers, Job, no_answer};
use crate::platform::{Call, Context, Fetched, now_ms, sleep};
use crate::rate_limit::{Decision, LIKE_LIMIT};

/// An origin answers likes in less, even while its own tiers are down.
const LIKE_MS: u64 = 2_500;
/// With a reading of the clock more blurred than this, a click would be dated too late to lose to the user's next.
const BLURRED_MS: u64 = 300;
/// Cloudflare's statuses for an origin that it could not connect to: refused, no route, TLS twice, and DNS.
const NEVER_CONNECTED: [u16; 5] = [521, 523, 525, 526, 530];

/// How a call ended without answers.
enum Failure {
    /// The origin's clock was past the deadline, and the edge now knows that clock better.
    Late(Problem),
    Unapplied(Problem),
    MaybeApplied(Problem),
}

pub struct WaitingClick {
    pub click: Click,
    /// When its request reached the edge.
    pub made_ms: u64,
    /// The rate limiter works while the batch gathers.
    pub decision: Decision,
}

struct Delivered {
    answers: Vec<Result<Outcome, Problem>>,
    /// When the age of the oldest count in them was 0. An older origin does not say.
    born_ms: Option<u64>,
}

pub struct Likes {
    pub origins: Rc<Origins>,
    pub acknowledged: Rc<Acknowledged>,
}

impl Job for Likes {
    type Entry = WaitingClick;
    type Answer = Outcome;
    const FULL: usize = 128;
    const WINDOW_MS: u64 = 50;
    const BUDGET_MS: u64 = 2 * PROBE_MS + LIKE_MS + 500;

    async fn send(&self, context: &Context, entries: Vec<Self::Entry>, until_ms: u64) -> Answers<Outcome> {
        let made_ms = entries.iter().map(|entry| entry.made_ms).max().unwrap_or(until_ms);
        let (clicks, decisions): (Vec<_>, Vec<_>) = entries.into_iter().map(|it| (it.click, it.decision)).unzip();
        let decisions = LIKE_LIMIT.wait_for(&decisions).await;
        let clicks = clicks.into_iter().zip(&decisions);
        let allowed: Vec<_> = clicks.filter_map(|(click, decision)| decision.is_ok().then_some(click)).collect();
        let count = allowed.len();
        let answers = if count == 0 { Ok(Vec::new()) } else { self.deliver(context, allowed, made_ms, until_ms).await };
        let mut answers = answers.unwrap_or_else(|problem| vec![Err(problem); count]).into_iter();
        Ok(decisions.into_iter().map(|each| each.and_then(|()| answers.next().ok_or_else(no_answer)?)).collect())
    }
}

impl Likes {
    async fn deliver(&self, context: &Context, clicks: Vec<Click>, made_ms: u64, until_ms: u64) -> Answers<Outcome> {
        let mut batch = LikeBatch { deadline_ms: 0, made_by_ms: None, knows_reactions: true, clicks };
        let (mut problem, left) = (no_answer(), self.acknowledged.turn());
        for origin in self.origins.in_turn(context) {
            let mut result = attempt(origin, &mut batch, made_ms, until_ms).await;
            if matches!(result, Err(Failure::Late(_))) && origin.admit_retry() {
                result = attempt(origin, &mut batch, made_ms, until_ms).await;
            }
            match result {
                Ok(delivered) => {
                    self.note(&batch.clicks, &delivered, left);
                    return Ok(delivered.answers);
                }
                Err(Failure::MaybeApplied(problem)) => return Err(problem),
                Err(Failure::Late(cause) | Failure::Unapplied(cause)) => problem = cause,
            }
        }
        Err(problem)
    }

    fn note(&self, clicks: &[Click], Delivered { answers, born_ms }: &Delivered, left: Turn) {
        // A subject's last count includes all its clicks, unless one of them got none.
        let mut last = BTreeMap::<_, Option<&Outcome>>::new();
        for (click, answer) in clicks.iter().zip(answers) {
            if let Ok(outcome) = answer {
                let kept = last.entry(&click.subject).or_insert(Some(outcome));
                *kept = kept.and(outcome.count).and(Some(outcome));
            }
        }
        let now_ms = now_ms();
        for (subject, outcome) in last {
            let count = outcome.and_then(Outcome::counted);
            let dated = count.zip(*born_ms).map(|(count, born_ms)| Dated { count, born_ms });
            self.acknowledged.note_clicks(subject, left, dated, now_ms);
        }
    }
}

async fn attempt(origin: &Origin, batch: &mut LikeBatch, made_ms: u64, until_ms: u64) -> Result<Delivered, Failure> {
    // A lost call cannot be told from a lost reply, so likes are not risked on an origin that may be away.
    let in_doubt = origin.is_failing() || origin.clock.earliest_at(now_ms() + LIKE_MS).is_none();
    if in_doubt {
        let has_time = || now_ms() + PROBE_MS + LIKE_MS <= until_ms;
        if !has_time() {
            return Err(Failure::Unapplied(no_answer()));
        }
        origin.probe().await.map_err(Failure::Unapplied)?;
        if origin.clock.blur_ms() > BLURRED_MS && has_time() && origin.admit_retry() {
            origin.probe().await.map_err(Failure::Unapplied)?;
        }
    }
    let end_ms = now_ms() + LIKE_MS;
    let deadline_ms = origin.clock.earliest_at(end_ms).filter(|_| end_ms <= until_ms);
    batch.deadline_ms = deadline_ms.ok_or_else(|| Failure::Unapplied(no_answer()))?;
    batch.made_by_ms = origin.clock.latest_at(made_ms);
    let json = to_json(batch).map_err(Failure::Unapplied)?;
    let headers = [("authorization", origin.authorization.as_str())];
    let fetched =
        Call { path: LIKES_PATH, headers: &headers, json: Some(&json), room: None }.send(&origin.url, LIKE_MS).await;
    let origin_ms = fetched.as_ref().and_then(|fetched| origin.learn_clock(fetched));

    let failure = match fetched.map(|fetched| (answers(&fetched, batch.clicks.len()), fetched)) {
        Some((Ok(answers), fetched)) => {
            // This origin may be cut off from tiers that another still reaches.
            if answers.iter().all(|answer| matches!(answer, Err(Problem { status: 500.., .. }))) {
                origin.mark_failing();
            }
            let born_ms = fetched.number(COUNT_AGE_HEADER).map(|age_ms| fetched.sent_ms.saturating_sub(age_ms));
            return Ok(Delivered { answers, born_ms });
        }
        Some((Err(problem), fetched)) if is_unapplied(&fetched) => match origin_ms {
            Some(origin_ms) if origin_ms >= batch.deadline_ms => {
                origin.note_trouble();
                return Err(Failure::Late(problem));
            }
            _ => Failure::Unapplied(problem),
        },
        Some((Err(problem), _)) => Failure::MaybeApplied(problem),
        None => Failure::MaybeApplied(no_answer()),
    };
    origin.mark_failing();
    if origin_ms.is_none() && matches!(failure, Failure::MaybeApplied(_)) {
        // The batch may still be on its way. A caller told 503 now could click again, and see that click undone
        // when the batch arrives. After the deadline the origin drops it.
        sleep(end_ms.saturating_sub(now_ms())).await;
    }
    Err(failure)
}

fn is_unapplied(fetched: &Fetched) -> bool {
    NEVER_CONNECTED.contains(&fetched.status) || fetched.headers.get(UNAPPLIED_HEADER).is_some()
}
