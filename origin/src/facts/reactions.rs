//! Giving each declared reaction its slot, and recording the weights that the lists go by.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use seawall_shared::ids::Namespace;

use super::{Facts, Known};
use crate::ledger::{Fact, FactKind, StoredJob};
use crate::model::{Declarations, Job, Logged, Passage, Reactions, Work};
use crate::support::{StoreError, StoreResult};

/// A tally has a place for each name that a namespace has ever had.
const MOST_SLOTS: usize = 64;

/// Each namespace's names by slot, with those that are no longer declared. A plain namespace has none.
pub type ReactionNames = BTreeMap<Namespace, Vec<String>>;

#[derive(Default)]
pub(super) struct Declaring {
    pub declared: Declarations,
    /// Only a server's are recorded, and only once, so that origins whose configs differ do not take turns.
    pub are_weights_due: bool,
}

impl Facts {
    /// For a server that starts. If the Ledger is away, the next [`Self::catch_up`] does it.
    pub async fn declare_weights(&self) -> StoreResult<()> {
        self.declaring.lock().are_weights_due = true;
        self.record_declared().await
    }

    /// For a new config. After an error the old one still holds.
    pub async fn declare(&self, declared: Declarations) -> StoreResult<()> {
        if self.declaring.lock().declared != declared {
            self.claim_slots(&declared).await?;
            *self.declaring.lock() = Declaring { declared, are_weights_due: true };
            self.learn_reactions(&*self.known.lock().await);
        }
        Ok(())
    }

    /// A name that is new gets the next slot. Each is claimed only by one who has read all before it, so none gets two.
    pub async fn slot_of(&self, ns: &Namespace, name: &str) -> StoreResult<Option<u8>> {
        loop {
            let names = names_of(&*self.known.lock().await, ns);
            match names.iter().position(|known| known == name) {
                None if names.len() < MOST_SLOTS => {}
                slot => return Ok(slot.map(|slot| slot as u8)),
            }
            let fact =
                Fact { kind: FactKind::Reaction, name: slot_name(ns, names.len()), value: name.into(), version: 1 };
            self.ledger.claim_fact(&fact).await?;
            self.refresh().await?;
        }
    }

    /// For the namespaces of these writes. Another origin may have made a slot within the last moment.
    pub async fn reaction_names(&self, passages: &[Passage]) -> StoreResult<ReactionNames> {
        let mut highest = BTreeMap::<&Namespace, u8>::new();
        for write in passages.iter().flat_map(|passage| &passage.writes) {
            if let Logged::Like(subject, change, _) | Logged::Moved(subject, change) = write {
                let slot = highest.entry(&subject.ns).or_default();
                *slot = change.register.value().reaction().max(*slot);
            }
        }
        self.ensure_fresh().await?;
        let mut known = self.known.lock().await;
        if highest.iter().any(|(ns, slot)| *slot > 0 && names_of(&known, ns).len() <= usize::from(*slot)) {
            self.read(&mut known).await?;
        }
        Ok(highest.into_keys().map(|ns| (ns.clone(), names_of(&known, ns))).collect())
    }

    pub(super) async fn record_declared(&self) -> StoreResult<()> {
        let (declared, are_weights_due) = {
            let declaring = self.declaring.lock();
            (declaring.declared.clone(), declaring.are_weights_due)
        };
        self.claim_slots(&declared).await?;
        if are_weights_due {
            self.ensure_fresh().await?;
            let recorded = self.weights.load_full();
            for ns in declared.keys().chain(recorded.keys().filter(|ns| !declared.contains_key(*ns))) {
                self.record_weights(ns).await?;
            }
            let mut declaring = self.declaring.lock();
            declaring.are_weights_due = declaring.declared != declared;
        }
        Ok(())
    }

    async fn claim_slots(&self, declared: &Declarations) -> StoreResult<()> {
        for (ns, declared) in declared {
            for (name, _) in &declared.reactions {
                let cause = || format!("namespaces.{ns}.reactions: it has had {MOST_SLOTS} names, which is the limit");
                self.slot_of(ns, name).await?.ok_or_else(|| StoreError::Refused("the config", cause()))?;
            }
        }
        Ok(())
    }

    /// The job comes first, so that a crash between the two leaves the difference to be found again.
    async fn record_weights(&self, ns: &Namespace) -> StoreResult<()> {
        let weights = self.vocabulary.of(ns).unwrap_or_default().weights();
        if self.weights(ns).unwrap_or_default() != weights {
            let now_us = self.ledger.now_us().await?;
            self.ledger.add_job(&StoredJob::new(&Job::new(Work::Rescore(ns.clone()), now_us), now_us)).await?;
            let value = serde_json::to_string(&weights).unwrap_or_default();
            let fact = Fact { kind: FactKind::Weights, name: ns.to_string(), value, version: 0 };
            self.store(self.dated(fact, Duration::ZERO).await?).await?;
        }
        Ok(())
    }

    pub(super) fn learn_reactions(&self, known: &Known) {
        let weights = known.get(&FactKind::Weights).into_iter().flatten();
        let weights =
            weights.filter_map(|(ns, (json, _))| Namespace::parse(ns).ok().zip(serde_json::from_str(json).ok()));
        self.weights.store(Arc::new(weights.collect()));
        let declaring = self.declaring.lock();
        let namespaces =
            declaring.declared.iter().map(|(ns, it)| (ns.clone(), Reactions::new(&names_of(known, ns), it)));
        self.vocabulary.replace(namespaces.collect());
    }
}

fn slot_name(ns: &Namespace, slot: usize) -> String {
    format!("{ns}:{slot}")
}

/// By slot.
fn names_of(known: &Known, ns: &Namespace) -> Vec<String> {
    (0..).map_while(|slot| Some(known.get(&FactKind::Reaction)?.get(&slot_name(ns, slot))?.0.clone())).collect()
}
