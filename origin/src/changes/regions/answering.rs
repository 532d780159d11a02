//! What a region tells another.

use super::bookmark;
use crate::changes::feed::{Feed, MOST_PER_STEP};
use crate::changes::following::{Progress, WAIT};
use crate::commit::Committer;
use crate::model::{Cursor, Logged, Made, Via};
use crate::remote::{Answer, Question};
use crate::support::{StoreError, StoreResult};

pub async fn answer(feed: &Feed, committer: &Committer, question: Question) -> StoreResult<Answer> {
    let no_name = || StoreError::Unusable("this deployment has no changes.region, so no region can follow it".into());
    let (region, end) = (feed.config.region.clone().ok_or_else(no_name)?, feed.end().await?);
    let Some(cursor) = question.cursor else {
        let next = Cursor { passed: vec![0; end.cursor.passed.len()], ..end.cursor };
        return Ok(Answer { region, passages: Vec::new(), reactions: Vec::new(), next, as_of_us: 0 });
    };

    // Each region makes its own moves. Another's matter only where two have merged one subject into different ones.
    // They look new however old their likes are, so they must not come from a region that may have missed an unlike.
    let heard_us = Progress::read(&*committer.ledger, &bookmark(question.deployment)).await?.as_of_us;
    let tells_moves = heard_us.is_none_or(|heard_us| heard_us + feed.tombstone_ttl.as_micros() as u64 > end.at_us);
    let is_wanted = |made: &Made, write: &Logged| match write {
        Logged::Moved(..) => false,
        Logged::Like(..) if made.via == Via::Merge => tells_moves,
        // Its own unlikes do go back to it, since a ban may have made one of its like.
        Logged::Like(_, change, _) if change.register.liked() => {
            made.abroad.as_ref().is_none_or(|abroad| abroad.deployment != question.deployment)
        }
        _ => true,
    };
    let page = feed.read(&cursor, question.limit.clamp(1, MOST_PER_STEP), WAIT, &is_wanted).await?;
    let reactions = committer.facts.reaction_names(&page.passages).await?.into_iter().collect();
    Ok(Answer { region, passages: page.passages, reactions, next: page.next, as_of_us: page.as_of_us })
}
