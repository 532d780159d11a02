//! Taking back or moving all of one user's likes, while the caller waits.

use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use serde::Serialize;

use super::Drain;
use crate::commit::{Cause, Committer};
use crate::model::{Change, Via};
use crate::support::clock;

const DRAIN_PATIENCE: Duration = Duration::from_secs(8);
/// An edge waits 2 s for the whole call.
const ADOPTION_PATIENCE: Duration = Duration::from_millis(1_200);

/// Waits until the Ledger has all that the user has done so far.
pub async fn settle_user(drain: &Drain, user: &User) -> Result<(), Problem> {
    Ok(drain.lanes(&[drain.outboxes.lanes().of_user(user)], DRAIN_PATIENCE).await?)
}

/// Unlikes all that the user has liked, and returns how much that was. It can be repeated after a failure.
pub async fn remove_user(committer: &Committer, drain: &Drain, user: &User) -> Result<usize, Problem> {
    settle_user(drain, user).await?;
    let mut removed = 0;
    loop {
        let likes = committer.ledger.likes_of(user, None, None, OPERATIONS_PER_BATCH).await?;
        if likes.is_empty() {
            return Ok(removed);
        }
        committer.unlike(&likes, clock::next_version(), Cause::Request(Via::Moderation)).await?;
        removed += likes.len();
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Adopted {
    /// The likes that were taken from the visitor
    moved: usize,
    /// Whether to call again
    more: bool,
}

/// Each like keeps its version, so whatever the user has said since stands.
pub async fn adopt(committer: &Committer, drain: &Drain, user: &User, visitor: &User) -> Result<Adopted, Problem> {
    [user, visitor].into_iter().try_for_each(|who| committer.facts.check_not_banned(who))?;
    drain.lanes(&[user, visitor].map(|who| drain.outboxes.lanes().of_user(who)), ADOPTION_PATIENCE).await?;
    let mut likes = committer.ledger.likes_of(visitor, None, None, OPERATIONS_PER_BATCH + 1).await?;
    let more = likes.drain(likes.len().min(OPERATIONS_PER_BATCH)..).count() > 0;

    // A user who has been erased may like again, and these would be taken for likes from before.
    let taken = Vec::from_iter(likes.iter().map(|(_, like)| Change { user: user.clone(), ..like.clone() }));
    let erased_up_to = committer.facts.erasures(taken.iter()).await?.remove(user).unwrap_or(0);
    let aliases = committer.facts.aliases().clone();
    let taken = likes.iter().zip(taken).map(|((subject, _), like)| {
        let register = Register::saying(like.register.said(), like.register.version().max(erased_up_to + 1));
        (Subject::clone(aliases.resolve(subject)), Change { register, ..like })
    });
    committer.commit_rows(&Vec::from_iter(taken), Cause::Request(Via::Adoption)).await?;
    committer.unlike(&likes, clock::next_version(), Cause::Request(Via::Adoption)).await?;
    Ok(Adopted { moved: likes.len(), more })
}
