//! A namespace's most liked subjects, by MySQL's index. It is cached like a count.

use std::sync::Arc;

use seawall_shared::freshness::COUNT;
use seawall_shared::ids::{Id, Namespace, Subject};
use seawall_shared::problem::Problem;
use serde::Serialize;
use tokio::time::Instant;

use crate::cache::{Aged, Fetched, Front, Policies, Source, Ticket};
use crate::stores::Reported;
use crate::stores::mysql::{Database, Purpose, sql};
use crate::support::only;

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
    database: Arc<Database>,
    front: Arc<Front<Arc<[Ranked]>>>,
}

impl Top {
    pub fn new(database: Arc<Database>, policies: Policies) -> Self {
        let bytes_of =
            |list: &Arc<[Ranked]>| list.iter().map(|entry| size_of::<Ranked>() + entry.id.as_str().len()).sum();
        Self { database, front: Front::new(COUNT, policies, MEMORY_BYTES, bytes_of) }
    }

    pub async fn read(&self, ns: &Namespace) -> Result<Aged<Arc<[Ranked]>>, Problem> {
        let sql = sql! {
            "SELECT id,total FROM subjects FORCE INDEX (by_total) WHERE ns=", ns,
            " AND total>0 ORDER BY total DESC,id LIMIT ", MOST_TOP,
        };
        let (key, database) = ([Subject { ns: ns.clone(), id: Id::parse("top")? }], self.database.clone());
        let fetch = |tickets: Vec<Ticket<_>>| async move {
            let asked_at = Instant::now();
            let rows = database
                .query(Purpose::Counts, &sql, |mut row| Ok(Ranked { id: row.id()?, count: row.count()? }))
                .await;
            let list = rows
                .reported("reading the top list")
                .map(|rows| Fetched::new(rows.into(), Source::Loader, asked_at, 0));
            tickets.into_iter().for_each(|ticket| ticket.complete(list.clone().map_err(Problem::from)));
        };
        only(self.front.read(&key, None, |tickets| _ = tokio::spawn(fetch(tickets))).await)
    }
}
