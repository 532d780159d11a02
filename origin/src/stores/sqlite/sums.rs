//! The roll-up in the tables `subjects` and `scores`.

use std::collections::BTreeSet;

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject};

use super::Sqlite;
use super::client::{Now, Row, Sql, sql};
use crate::ledger::{AddedUp, Candidate, Order, Purpose, RolledUp, Stretch, Sum, SumTables, Summary, rank_column};
use crate::model::Window;
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
impl SumTables for Sqlite {
    async fn sums(&self, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, AddedUp>> {
        let selects = BTreeSet::from_iter(subjects).into_iter().map(|subject| {
            sql!("SELECT ns,id,likes,reactions,buckets,members,revision FROM lane_counts WHERE ns=? AND id=?", *subject)
        });
        let read = |row: &mut Row| {
            let (subject, tally, buckets) = (row.subject()?, row.tally()?, row.buckets()?);
            Ok((subject, AddedUp { tally, buckets, members: row.take()?, revision: row.take()? }))
        };
        let mut sums = HashMap::<Subject, AddedUp>::default();
        for (subject, slice) in self.query(Purpose::Background, selects.collect(), read).await? {
            sums.entry(subject).or_default().add(&slice);
        }
        Ok(sums)
    }

    async fn rolled_up(&self, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, RolledUp>> {
        let select =
            |subject| sql!("SELECT ns,id,likes,revision,changed_at FROM subjects WHERE ns=? AND id=?", subject);
        let rows = self.query(Purpose::Scan, subjects.iter().copied().map(select).collect(), |row| {
            let (subject, sum) = (row.subject()?, Sum { likes: row.take()?, revision: row.take()? });
            Ok((subject, RolledUp { sum, at_us: row.take()? }))
        });
        Ok(rows.await?.into_iter().collect())
    }

    async fn store_sums(&self, sums: &[(&Subject, Summary)], force: bool) -> StoreResult<()> {
        let mut statements = Vec::new();
        for (subject, summary) in sums {
            let shared = |store: Sql, ranks: [u64; 4]| {
                let store = store.bind(*subject).bind(summary.sum.revision).bind(summary.buckets.encoded().as_deref());
                ranks.into_iter().fold(store, Sql::bind).bind(force)
            };
            let count = sql! {
                "INSERT INTO subjects (ns,id,revision,buckets,rank_1h,rank_24h,rank_7d,rank_30d,likes,changed_at)
                 VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?10,?11) ON CONFLICT DO UPDATE
                 SET (revision,buckets,rank_1h,rank_24h,rank_7d,rank_30d,likes,changed_at)=(?3,?4,?5,?6,?7,?8,?10,?11)
                 WHERE ?9 OR ?3>=revision"
            };
            statements.push(shared(count, summary.ranks).bind(summary.sum.likes).bind(Now));
            if let Some(scored) = &summary.scored {
                let score = sql! {
                    "INSERT INTO scores (ns,id,revision,buckets,rank_1h,rank_24h,rank_7d,rank_30d,total,score)
                     VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?10,?11) ON CONFLICT DO UPDATE
                     SET (revision,buckets,rank_1h,rank_24h,rank_7d,rank_30d,total,score)=(?3,?4,?5,?6,?7,?8,?10,?11)
                     WHERE ?9 OR ?3>=revision"
                };
                statements.push(shared(score, scored.ranks).bind(scored.count).bind(scored.score));
            }
        }
        self.execute(Purpose::Background, statements).await
    }

    async fn top(&self, ns: &Namespace, order: Order, limit: usize) -> StoreResult<Vec<(Id, u64, i64)>> {
        let select = sql!("SELECT id,total,{} DESC,id LIMIT ?", ns, limit).with(match order {
            Order::Count => "total FROM subjects INDEXED BY by_total WHERE ns=? AND total>0 ORDER BY total",
            Order::Score => "score FROM scores INDEXED BY by_score WHERE ns=? AND score IS NOT NULL ORDER BY score",
        });
        self.query(Purpose::Counts, vec![select], |row| Ok((row.id()?, row.count()?, row.take()?))).await
    }

    async fn ranked(
        &self,
        ns: &Namespace,
        (order, window): (Order, Window),
        stretches: &[Stretch],
        limit_each: usize,
    ) -> StoreResult<Vec<Candidate>> {
        let selects = stretches.iter().map(|Stretch { ranks, after }| {
            let select = Sql::new(match order {
                Order::Count => {
                    "SELECT {},id,buckets FROM subjects INDEXED BY subjects_{}
                     WHERE ns=? AND ({},id)>(?,?) AND {}<? ORDER BY {},id LIMIT ?"
                }
                Order::Score => {
                    "SELECT {},id,buckets FROM scores INDEXED BY scores_{}
                     WHERE ns=? AND ({},id)>(?,?) AND {}<? ORDER BY {},id LIMIT ?"
                }
            });
            let select = select.with(rank_column(window)).bind(ns).bind(ranks.start);
            select.bind(after.as_ref().map_or("", Id::as_str)).bind(ranks.end).bind(limit_each)
        });
        let read = |row: &mut Row| Ok(Candidate { rank: row.take()?, id: row.id()?, buckets: row.buckets()? });
        self.query(Purpose::Counts, selects.collect(), read).await
    }
}
