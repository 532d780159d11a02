//! This origin's copy of the facts: aliases, bans and the names of reactions. Requests are answered from it alone, so
//! they cost the Ledger nothing and go on while it is away.

mod aliases;
mod reactions;
mod rulings;
mod users;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::{Mutex, RwLock};
use seawall_shared::ids::Namespace;
use tokio::time::Instant;

pub use self::aliases::Aliases;
use self::reactions::Declaring;
pub use self::reactions::ReactionNames;
use self::users::Users;
use crate::ledger::{Fact, FactKind, Journal, Ledger};
use crate::model::{Declarations, Vocabulary};
use crate::support::hash::HashMap;
use crate::support::{Reported, StoreResult};

const READ_EVERY: Duration = Duration::from_millis(400);
/// Work in the background goes by a copy that is no older than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A fact is dated before it is committed, by less than this.
const OVERLAP: Duration = Duration::from_secs(15);
const FACTS_PER_PAGE: usize = 5_000;

pub struct Facts {
    ledger: Arc<dyn Ledger>,
    journal: Arc<Journal>,
    pub vocabulary: Vocabulary,
    aliases: ArcSwap<Aliases>,
    /// As the Ledger has them, which is what the lists go by.
    weights: ArcSwap<HashMap<Namespace, Vec<i64>>>,
    users: RwLock<Users>,
    /// Held while it is read anew, so that an earlier reading cannot end after a later one.
    known: tokio::sync::Mutex<Known>,
    read_at: Mutex<Option<Instant>>,
    declaring: Mutex<Declaring>,
}

/// The facts that [`Users`] does not hold, by kind and name, each with its value and its version.
type Known = BTreeMap<FactKind, BTreeMap<String, (String, u64)>>;

impl Facts {
    /// It fills `vocabulary`, and knows nothing before [`Self::catch_up`].
    pub fn new(
        ledger: Arc<dyn Ledger>,
        journal: Arc<Journal>,
        vocabulary: Vocabulary,
        declared: Declarations,
    ) -> Arc<Self> {
        vocabulary.replace(declared.keys().map(|ns| (ns.clone(), None)).collect());
        Arc::new(Self {
            ledger,
            journal,
            vocabulary,
            aliases: ArcSwap::default(),
            weights: ArcSwap::default(),
            users: RwLock::default(),
            known: Default::default(),
            read_at: Mutex::default(),
            declaring: Mutex::new(Declaring { declared, ..Declaring::default() }),
        })
    }

    pub fn aliases(&self) -> Guard<Arc<Aliases>> {
        self.aliases.load()
    }

    /// `None` for a namespace without reactions.
    pub fn weights(&self, ns: &Namespace) -> Option<Vec<i64>> {
        self.weights.load().get(ns).filter(|weights| !weights.is_empty()).cloned()
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            tokio::time::sleep(READ_EVERY).await;
            _ = self.catch_up().await.reported("reading aliases, bans and reactions");
        }
    }

    /// Reads what has changed, and records what the config declares and the Ledger lacks.
    pub async fn catch_up(&self) -> StoreResult<()> {
        self.refresh().await?;
        self.record_declared().await
    }

    pub async fn refresh(&self) -> StoreResult<()> {
        self.read(&mut *self.known.lock().await).await
    }

    pub async fn ensure_fresh(&self) -> StoreResult<()> {
        let asked_at = Instant::now();
        let is_fresh = || self.read_at.lock().is_some_and(|read_at| read_at + FRESH_FOR > asked_at);
        if !is_fresh() {
            let mut known = self.known.lock().await;
            if !is_fresh() {
                self.read(&mut known).await?;
            }
        }
        Ok(())
    }

    /// With the version of the present and `lead` more, or one that wins over the stored fact.
    async fn dated(&self, fact: Fact, lead: Duration) -> StoreResult<Fact> {
        let stored = self.stored(fact.kind, &fact.name).await?;
        let now_us = self.ledger.now_us().await? + lead.as_micros() as u64;
        Ok(Fact { version: now_us.max(stored.map_or(0, |stored| stored.version + 1)), ..fact })
    }

    async fn stored(&self, kind: FactKind, name: &str) -> StoreResult<Option<Fact>> {
        Ok(self.ledger.named_facts(kind, &[name.to_owned()]).await?.pop())
    }

    async fn store(&self, fact: Fact) -> StoreResult<()> {
        self.ledger.merge_facts(&[fact]).await?;
        self.refresh().await
    }

    async fn read(&self, known: &mut Known) -> StoreResult<()> {
        let (began_at, last) = (Instant::now(), *self.read_at.lock());
        let changed = match last {
            Some(last) => Some(self.ledger.changed_facts(last.elapsed() + OVERLAP, FACTS_PER_PAGE).await?),
            None => None,
        };
        let facts = match changed.filter(|facts| facts.len() < FACTS_PER_PAGE) {
            Some(facts) => facts,
            None => self.read_all().await?,
        };
        let mut changed_kinds = Vec::new();
        for fact in facts {
            if !self.users.write().learn(&fact) {
                let stated = (fact.value, fact.version);
                if known.entry(fact.kind).or_default().insert(fact.name, stated.clone()) != Some(stated) {
                    changed_kinds.push(fact.kind);
                }
            }
        }
        if changed_kinds.contains(&FactKind::Alias) {
            self.aliases.store(Arc::new(Aliases::new(&known[&FactKind::Alias])));
        }
        if changed_kinds.iter().any(|kind| *kind != FactKind::Alias) {
            self.learn_reactions(known);
        }
        *self.read_at.lock() = Some(began_at);
        Ok(())
    }

    /// Erasures have no bound, and are looked up one by one. So one stands for them all, as if it were of just now.
    async fn read_all(&self) -> StoreResult<Vec<Fact>> {
        let mut all = self.ledger.facts(FactKind::Erasure, "", 1).await?;
        if let Some(erasure) = all.first_mut() {
            erasure.version = self.ledger.now_us().await? + OVERLAP.as_micros() as u64;
        }
        for kind in FactKind::ALL.into_iter().filter(|kind| *kind != FactKind::Erasure) {
            let mut after = Some(String::new());
            while let Some(name) = after {
                let page = self.ledger.facts(kind, &name, FACTS_PER_PAGE).await?;
                after = page.get(FACTS_PER_PAGE - 1).map(|last| last.name.clone());
                all.extend(page);
            }
        }
        Ok(all)
    }
}
