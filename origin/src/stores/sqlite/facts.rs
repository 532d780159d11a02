//! The table `facts`.

use std::time::Duration;

use async_trait::async_trait;

use super::Sqlite;
use super::client::{Now, Row, Sql, sql};
use crate::ledger::{Fact, FactKind, FactTable, Purpose};
use crate::support::{StoreResult, clock};

#[async_trait]
impl FactTable for Sqlite {
    async fn merge_facts(&self, facts: &[Fact]) -> StoreResult<()> {
        let update = "UPDATE SET value=?3, version=?4, changed_at=?5 WHERE (?4,?3)>(version,value)";
        self.execute(Purpose::Background, facts.iter().map(|fact| insert(fact).with(update)).collect()).await
    }

    async fn claim_fact(&self, fact: &Fact) -> StoreResult<()> {
        self.execute(Purpose::Background, vec![insert(fact).with("NOTHING")]).await
    }

    async fn facts(&self, kind: FactKind, after: &str, limit: usize) -> StoreResult<Vec<Fact>> {
        let select = select("WHERE kind=? AND name>? ORDER BY name LIMIT ?").bind(kind.name()).bind(after).bind(limit);
        self.select_facts(vec![select]).await
    }

    async fn named_facts(&self, kind: FactKind, names: &[String]) -> StoreResult<Vec<Fact>> {
        let selects = names.iter().map(|name| select("WHERE kind=? AND name=?").bind(kind.name()).bind(name.as_str()));
        self.select_facts(selects.collect()).await
    }

    async fn changed_facts(&self, within: Duration, limit: usize) -> StoreResult<Vec<Fact>> {
        let select = select("INDEXED BY facts_by_change WHERE changed_at>=?-?*1000 LIMIT ?");
        self.select_facts(vec![select.bind(Now).bind(clock::millis(within)).bind(limit)]).await
    }
}

impl Sqlite {
    async fn select_facts(&self, selects: Vec<Sql>) -> StoreResult<Vec<Fact>> {
        let read = |row: &mut Row| {
            let (kind, name, value, version) = (row.take::<String>()?, row.take()?, row.take()?, row.take()?);
            Ok(FactKind::named(&kind).map(|kind| Fact { kind, name, value, version }))
        };
        Ok(self.query(Purpose::Background, selects, read).await?.into_iter().flatten().collect())
    }
}

fn select(which: &'static str) -> Sql {
    sql!("SELECT kind,name,value,version FROM facts {}").with(which)
}

fn insert(Fact { kind, name, value, version }: &Fact) -> Sql {
    sql!(
        "INSERT INTO facts VALUES (?,?,?,?,?) ON CONFLICT DO {}",
        kind.name(),
        name.as_str(),
        value.as_str(),
        *version,
        Now
    )
}
