//! Committing imported totals.

use seawall_shared::ids::Subject;

use super::Committer;
use crate::ledger::Repairs;
use crate::model::{Base, Made, Repair, Via};
use crate::support::{StoreResult, grouped};

impl Committer {
    /// Sets them as of now.
    pub async fn commit_bases(&self, totals: &[(Subject, u64)], via: Via) -> StoreResult<()> {
        let version = self.ledger.now_us().await?;
        let bases = totals.iter().map(|(subject, total)| Base { subject: subject.clone(), total: *total, version });
        self.merge_bases(&Made::here(via), bases.collect()).await
    }

    pub async fn merge_bases(&self, made: &Made, mut bases: Vec<Base>) -> StoreResult<()> {
        if bases.is_empty() {
            return Ok(());
        }
        self.facts.ensure_fresh().await?;
        // The order in which the roll-up locks subjects, with each one's winner first.
        bases.sort_by(|a, b| (&a.subject, b.version, b.total).cmp(&(&b.subject, a.version, a.total)));
        bases.dedup_by(|next, kept| next.subject == kept.subject);
        let subjects = Vec::from_iter(bases.iter().map(|base| base.subject.clone()));
        if self.journal.is_on() {
            let stored = self.ledger.bases(&subjects).await?;
            bases.retain(|base| stored.get(&base.subject) < Some(&(base.version, base.total)));
            self.journal.note_bases(made, &bases).await?;
        }
        for (version, totals) in grouped(bases.into_iter().map(|base| (base.version, (base.subject, base.total)))) {
            let repairs = self.repairs_of_totals(totals.iter().map(|(subject, _)| subject));
            self.ledger.merge_bases(&totals, version, repairs).await?;
        }
        self.roll_up_bases(&subjects).await
    }

    /// For a subject whose base has come to count elsewhere, or for which other bases now count.
    pub async fn show_base(&self, subject: &Subject) -> StoreResult<()> {
        self.record(self.repairs_of_totals([subject])).await?;
        let target = self.facts.aliases().target_of(subject).cloned();
        self.roll_up.queue(&Vec::from_iter(target.into_iter().chain([subject.clone()]))).await
    }

    /// A base is in its own subject's count by itself. Only the roll-up brings it into a score, or through an alias.
    pub async fn roll_up_bases(&self, subjects: &[Subject]) -> StoreResult<()> {
        let (aliases, mut changed) = (self.facts.aliases().clone(), Vec::new());
        for subject in subjects {
            let target = aliases.target_of(subject);
            if target.is_some() || self.facts.weights(&subject.ns).is_some() {
                changed.extend(target.into_iter().chain([subject]).cloned());
            }
        }
        self.roll_up.queue(&changed).await
    }

    fn repairs_of_totals<'a>(&self, subjects: impl IntoIterator<Item = &'a Subject>) -> Repairs {
        let aliases = self.facts.aliases();
        let counted = subjects.into_iter().filter(|_| self.live.is_shared()).map(|subject| aliases.resolve(subject));
        Repairs::new(counted.map(|subject| (self.live.lanes().home_of(subject), Repair::Total(subject.clone()))))
    }
}
