//! The table `facts`.

use std::time::Duration;

use async_trait::async_trait;

use super::Mysql;
use super::client::{Lookup, Row, Sql, sql};
use crate::ledger::{Fact, FactKind, FactTable, Purpose};
use crate::support::{StoreResult, clock};

const COLUMNS: &str = "kind,name,value,version";

#[async_trait]
impl FactTable for Mysql {
    async fn merge_facts(&self, facts: &[Fact]) -> StoreResult<()> {
        let update = "value=IF((new.version,new.value)>(facts.version,facts.value),new.value,facts.value), \
            version=GREATEST(facts.version,new.version), changed_at=NOW(6)";
        self.insert_facts(facts, update).await
    }

    async fn claim_fact(&self, fact: &Fact) -> StoreResult<()> {
        self.insert_facts(std::slice::from_ref(fact), "value=facts.value").await
    }

    async fn facts(&self, kind: FactKind, after: &str, limit: usize) -> StoreResult<Vec<Fact>> {
        let select = sql! {
            "SELECT ", COLUMNS, " FROM facts FORCE INDEX (PRIMARY) WHERE kind=", kind.name().as_bytes(),
            " AND name>", after.as_bytes(), " ORDER BY name LIMIT ", limit,
        };
        self.select_facts(&select).await
    }

    async fn named_facts(&self, kind: FactKind, names: &[String]) -> StoreResult<Vec<Fact>> {
        let keys = Vec::from_iter(names.iter().map(|name| sql!(kind.name().as_bytes(), ",", name.as_bytes())));
        self.select_facts(&self.pool.dialect().select_by_key(COLUMNS, Lookup::new("facts", "kind,name"), &keys, ""))
            .await
    }

    async fn changed_facts(&self, within: Duration, limit: usize) -> StoreResult<Vec<Fact>> {
        let select = sql! {
            "SELECT ", COLUMNS, " FROM facts FORCE INDEX (by_change) WHERE changed_at >= NOW(6) - INTERVAL ",
            clock::millis(within) * 1_000, " MICROSECOND LIMIT ", limit,
        };
        self.select_facts(&select).await
    }
}

impl Mysql {
    async fn insert_facts(&self, facts: &[Fact], update: &'static str) -> StoreResult<()> {
        let mut sql = Sql::default();
        sql.insert(
            &sql!("INSERT INTO facts (", COLUMNS, ")"),
            facts,
            |sql, Fact { kind, name, value, version }| {
                sql.push(&sql!(kind.name().as_bytes(), ",", name.as_bytes(), ",", value.as_bytes(), ",", *version))
            },
            &self.pool.dialect().or_update(update),
        );
        self.pool.execute(Purpose::Background, &sql).await
    }

    async fn select_facts(&self, select: &Sql) -> StoreResult<Vec<Fact>> {
        let read = |mut row: Row| {
            let (kind, name, value, version) = (row.take::<String>()?, row.take()?, row.take()?, row.take()?);
            Ok(FactKind::named(&kind).map(|kind| Fact { kind, name, value, version }))
        };
        Ok(self.pool.query(Purpose::Background, select, read).await?.into_iter().flatten().collect())
    }
}
