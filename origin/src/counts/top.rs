//! A namespace's most liked subjects, from the roll-up. It is cached like a count.

use std::sync::Arc;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::problem::Problem;
use serde::Serialize;
use tokio::time::Instant;

use crate::cache::{Aged, Fetched, MemoryTier, PendingFetch, Source};
use crate::ledger::CountTables;
use crate::model::Policies;
use crate::support::tasks::spawn;
use crate::support::{Reported, only};

pub const MOST_TOP: usize = 100;
const MEMORY_BYTES: u64 = 4 << 20;

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Ranked {
    #[cfg_attr(test, schema(value_type = String))]
    id: Id,
    count: u64,
}

pub struct Top {
    ledger: Arc<dyn CountTables>,
    memory: Arc<MemoryTier<Arc<[Ranked]>>>,
}

impl Top {
    pub fn new(ledger: Arc<dyn CountTables>, policies: Policies) -> Self {
        let bytes_of =
            |list: &Arc<[Ranked]>| list.iter().map(|entry| size_of::<Ranked>() + entry.id.as_str().len()).sum();
        Self { ledger, memory: MemoryTier::new(COUNT, policies, MEMORY_BYTES, bytes_of) }
    }

    pub async fn read(&self, ns: &Namespace) -> Result<Aged<Arc<[Ranked]>>, Problem> {
        let (key, ns, ledger) = ([Subject { ns: ns.clone(), id: Id::parse("top")? }], ns.clone(), self.ledger.clone());
        let start = |fetches: Vec<PendingFetch<_>>| async move {
            let asked_at = Instant::now();
            let rows = ledger.top(&ns, MOST_TOP).await.reported("reading the top list");
            let list = rows.map(|rows| rows.into_iter().map(|(id, count)| Ranked { id, count }).collect());
            let list = list.map(|list| Fetched::new(list, Source::Loader, asked_at, 0));
            fetches.into_iter().for_each(|fetch| fetch.complete(list.clone().map_err(Problem::from)));
        };
        only(self.memory.read(&key, None, |fetches| spawn(start(fetches))).await)
    }
}
