//! The handlers, by who calls them.

pub mod admin;
pub mod changes;
pub mod dashboard;
pub mod edge;
pub mod moderation;
pub mod pages;
pub mod probes;
pub mod public;
pub mod service;

use std::sync::Arc;

use seawall_shared::bodies::{ById, Count, Counts, Outcome, Reacted};
use seawall_shared::ids::Subject;
use seawall_shared::problem::Problem;
use seawall_shared::wire;

use crate::app::App;
use crate::cache::Aged;
use crate::counts::Total;
use crate::likes::{Answer, Click};
use crate::model::Reactions;

type State = axum::extract::State<Arc<App>>;

/// Runs `work` on the entries that passed their checks, and returns a result for every entry, in order. So a bad
/// entry never affects the others in its batch.
async fn for_valid<T, R, F>(
    entries: impl Iterator<Item = Result<T, Problem>>,
    work: impl FnOnce(Vec<T>) -> F,
) -> Result<Vec<Result<R, Problem>>, Problem>
where
    F: Future<Output = Result<Vec<Result<R, Problem>>, Problem>>,
{
    let (mut valid, mut refused) = (Vec::with_capacity(entries.size_hint().0), Vec::new());
    for (index, entry) in entries.enumerate() {
        match entry {
            Ok(entry) => valid.push(entry),
            Err(problem) => refused.push((index, problem)),
        }
    }
    let mut results = work(valid).await?;
    for (index, problem) in refused {
        results.insert(index.min(results.len()), Err(problem));
    }
    Ok(results)
}

/// A click of a user who may make it, as the protocol takes it, and how to answer it.
fn checked_click(app: &App, click: wire::Click) -> Result<(Click, Reactions), Problem> {
    let wire::Click { subject, user, liked, reaction, amount } = click;
    let reactions = app.core.facts.vocabulary.of(&subject.ns)?;
    let value = reactions.value(reaction.as_deref(), amount)?;
    if liked {
        app.core.facts.check_not_banned(&user)?;
    }
    Ok((Click { subject, user, said: liked.then_some(value) }, reactions))
}

fn outcome(Answer { said, changed, tally }: Answer, reactions: &Reactions) -> Result<Outcome, Problem> {
    let (reaction, count) =
        (said.map(|value| reactions.name(value)).transpose()?, tally.map(|it| reactions.count(&it)));
    let total = count.as_ref().map(|count| count.count);
    let reacted = reactions.are_declared().then(|| {
        let (reaction, amount) = reaction.flatten().map(|it| (it.reaction, it.amount)).unzip();
        let Count { reactions, score, .. } = count.unwrap_or_default();
        Box::new(Reacted { reaction, amount, reactions, score })
    });
    Ok(Outcome { liked: said.is_some(), changed, count: total, reacted })
}

fn outcomes(answers: Vec<Result<Answer, Problem>>, reactions: &[Reactions]) -> Vec<Result<Outcome, Problem>> {
    answers.into_iter().zip(reactions).map(|(answer, reactions)| outcome(answer?, reactions)).collect()
}

fn by_id<V>(subjects: &[Subject], values: impl IntoIterator<Item = V>) -> ById<'_, V> {
    ById(subjects.iter().map(|subject| &subject.id).zip(values).collect())
}

fn counts<'a>(subjects: &'a [Subject], totals: &[Result<Aged<Total>, Problem>], reactions: &Reactions) -> Counts<'a> {
    let each = totals.iter().map(|total| total.as_ref().ok().map(|total| reactions.count(&total.value.tally)));
    Counts::new(&by_id(subjects, each), reactions.are_declared())
}
