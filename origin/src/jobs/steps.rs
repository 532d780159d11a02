//! What each kind of job does. A step takes one page of rows.

use seawall_shared::ids::{Subject, User};

use super::{CLOCK_LEAD, Jobs};
use crate::commit::Cause;
use crate::ledger::Chosen;
use crate::model::windows::bucketed_us;
use crate::model::{Change, Job, Selection, Stage, Work};
use crate::support::{StoreResult, grouped};

/// Few enough that a like never waits long for their locks.
const ROWS_PER_STEP: usize = 250;
const SUBJECTS_PER_STEP: usize = 64;
/// A selection may pass over most rows, which costs little.
const ROWS_READ_PER_STEP: usize = 2_000;

type Row = (Subject, Change);

impl Jobs {
    pub(super) async fn begin(&self, job: &mut Job) -> StoreResult<()> {
        self.committer.facts.ensure_fresh().await?;
        if let Work::Merge(alias) = &job.work {
            self.committer.show_base(alias).await?;
        }
        job.stage = Stage::Walking;
        Ok(())
    }

    /// Returns how many rows it has moved or removed.
    pub(super) async fn walk(&self, job: &mut Job) -> StoreResult<u64> {
        let after = job.after.clone().and_then(|(subject, change)| Some((subject, change?)));
        let facts = &self.committer.facts;
        let (done, last) = match &job.work {
            Work::Merge(alias) => self.move_rows(alias, after).await?,
            Work::Retell(subject) => self.retell_rows(subject, after).await?,
            Work::Remove(selection) => self.remove_selected(selection, job.called_us, after).await?,
            Work::Ban(user) => {
                // Another region's ban may be of long ago, and the user may have liked again there since it was lifted.
                let (up_to, version) = facts.banned_up_to(user).await?;
                self.remove_likes_of(user, up_to, version.min(job.called_us), after).await?
            }
            Work::Erase(user) => {
                self.remove_likes_of(user, facts.erased_up_to(user).await?, job.called_us, after).await?
            }
            Work::Rescore(_) | Work::FillBuckets => return self.roll_up_again(job).await,
        };
        job.after = last.map(|(subject, change)| (subject, Some(change)));
        job.stage = if job.after.is_some() { Stage::Walking } else { Stage::Finishing };
        Ok(done as u64)
    }

    /// The LiveTier has all that the job has committed so far. Returns whether nothing is left to do.
    pub(super) async fn finish(&self, job: &Job) -> StoreResult<bool> {
        let Work::Erase(user) = &job.work else { return Ok(true) };
        let up_to = self.committer.facts.erased_up_to(user).await?;
        let tombstones = self.ledger.tombstones_of(user, up_to, 4 * ROWS_PER_STEP).await?;
        self.committer.remove_rows(&tombstones).await?;
        Ok(tombstones.is_empty())
    }

    /// They are safe in their new place before they leave the old. The roll-up starts another job for any that come late.
    async fn move_rows(&self, alias: &Subject, after: Option<Row>) -> StoreResult<(usize, Option<Row>)> {
        let target_now = async || {
            let facts = &self.committer.facts;
            facts.ensure_fresh().await.map(|()| facts.aliases().target_of(alias).cloned())
        };
        let Some(target) = target_now().await? else { return Ok((0, None)) };
        let mut rows = self.ledger.rows(&alias.ns, Some(&alias.id), after.as_ref(), ROWS_PER_STEP).await?;
        let moved = Vec::from_iter(rows.iter().map(|(_, change)| (target.clone(), change.clone())));
        self.committer.commit_rows(&moved, Cause::Merge).await?;
        self.committer.remove_rows(&rows).await?;
        // After a slow step, a circle may have come to end here, and the other regions may have retold these already.
        if target_now().await?.is_none() {
            self.committer.commit_rows(&rows, Cause::Merge).await?;
        }
        Ok((rows.len(), rows.pop()))
    }

    async fn retell_rows(&self, subject: &Subject, after: Option<Row>) -> StoreResult<(usize, Option<Row>)> {
        let mut rows = self.ledger.rows(&subject.ns, Some(&subject.id), after.as_ref(), ROWS_PER_STEP).await?;
        self.committer.journal.note_again(&rows).await?;
        Ok((rows.len(), rows.pop()))
    }

    async fn remove_selected(
        &self,
        selection: &Selection,
        called_us: u64,
        after: Option<Row>,
    ) -> StoreResult<(usize, Option<Row>)> {
        let mut rows =
            self.ledger.rows(&selection.ns, selection.id.as_ref(), after.as_ref(), ROWS_READ_PER_STEP).await?;
        let up_to = called_us + CLOCK_LEAD.as_micros() as u64;
        // A like that is repeated later keeps its time, and so stays selected.
        let is_covered = |(_, row): &&Row| selection.has(row) && row.at_us.min(row.register.version()) <= up_to;
        let likes = Vec::from_iter(rows.iter().filter(is_covered).take(ROWS_PER_STEP).cloned());
        self.committer.unlike(&likes, called_us, Cause::Job).await?;
        Ok((likes.len(), likes.get(ROWS_PER_STEP - 1).cloned().or_else(|| rows.pop())))
    }

    async fn remove_likes_of(
        &self,
        user: &User,
        up_to: u64,
        called_us: u64,
        after: Option<Row>,
    ) -> StoreResult<(usize, Option<Row>)> {
        let before = after.map(|(subject, like)| (subject, like.at_us));
        let mut likes = self.ledger.likes_of(user, None, before.as_ref(), ROWS_PER_STEP).await?;
        let last = likes.last().cloned();
        likes.retain(|(_, like)| like.register.version() <= up_to);
        self.committer.unlike(&likes, called_us, Cause::Job).await?;
        Ok((likes.len(), last))
    }

    async fn roll_up_again(&self, job: &mut Job) -> StoreResult<u64> {
        let chosen = match &job.work {
            Work::Rescore(ns) => Chosen::In(ns),
            _ => Chosen::ChangedSince(bucketed_us(job.called_us).start),
        };
        let page = self.ledger.subjects(chosen, job.after.as_ref().map(|(last, _)| last), SUBJECTS_PER_STEP).await?;
        let mut subjects = Vec::from_iter(page.into_iter().map(|(subject, _)| subject));
        if job.work == Work::FillBuckets {
            let slices = self.ledger.census(&subjects).await?.miscounted();
            for (lane, subjects) in grouped(slices.into_iter().map(|(subject, lane)| (lane, subject))) {
                self.ledger.recount(lane, &subjects).await?;
            }
        }
        self.committer.roll_up.queue(&subjects).await?;
        let done = subjects.len() as u64;
        job.after = subjects.pop().map(|last| (last, None));
        job.stage = if job.after.is_some() { Stage::Walking } else { Stage::Finishing };
        Ok(done)
    }
}
