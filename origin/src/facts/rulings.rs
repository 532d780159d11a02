//! Storing aliases, bans and erasures, which are logged for followers and for the other regions.

use std::time::Duration;

use super::Facts;
use super::users::{BANNED, LIFTED};
use crate::ledger::{Fact, FactKind};
use crate::model::{Made, Ruling, Via, format};
use crate::support::StoreResult;

impl Facts {
    /// As of now, and `lead` more.
    pub(super) async fn rule(&self, ruling: &Ruling, lead: Duration) -> StoreResult<()> {
        let fact = self.dated(self.fact_of(ruling, 0).await?, lead).await?;
        self.journal.note_ruling(&Made::here(Via::Moderation), ruling, fact.version).await?;
        self.store(fact).await
    }

    /// For another region's. Returns whether it stands, as it does when it comes a second time.
    pub async fn merge_ruling(&self, made: &Made, ruling: &Ruling, version: u64) -> StoreResult<bool> {
        let fact = self.fact_of(ruling, version).await?;
        let stored = self.stored(fact.kind, &fact.name).await?;
        let order = Some((version, &fact.value)).cmp(&stored.as_ref().map(|stored| (stored.version, &stored.value)));
        if order.is_gt() {
            self.journal.note_ruling(made, ruling, version).await?;
            self.store(fact).await?;
        }
        Ok(order.is_ge())
    }

    async fn fact_of(&self, ruling: &Ruling, version: u64) -> StoreResult<Fact> {
        let (kind, name, value) = match ruling {
            Ruling::Alias(alias, into) => (FactKind::Alias, format::subject_name(alias), into.as_str()),
            Ruling::Ban(user, is_banned) => {
                (FactKind::Ban, self.name_of(user).await?, if *is_banned { BANNED } else { LIFTED })
            }
            Ruling::Erasure(user) => (FactKind::Erasure, self.name_of(user).await?, ""),
        };
        Ok(Fact { kind, name, value: value.into(), version })
    }
}
