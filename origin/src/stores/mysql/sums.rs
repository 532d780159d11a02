//! The roll-up in the tables `subjects` and `scores`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject};

use super::client::{Lookup, Row, Sql, sql};
use super::likes::keys::{read_buckets, read_tally, subject_keys};
use super::{Mysql, micros_of};
use crate::ledger::{AddedUp, Candidate, Order, Purpose, RolledUp, Stretch, Sum, SumTables, Summary, rank_column};
use crate::model::Window;
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
impl SumTables for Mysql {
    async fn sums(&self, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, AddedUp>> {
        let keys = subject_keys(subjects);
        let sql = self.pool.dialect().select_by_key(
            "ns,id,likes,reactions,buckets,members,revision",
            self.slices(),
            &keys,
            "",
        );
        let mut sums = HashMap::<Subject, AddedUp>::default();
        let read = self.pool.query(Purpose::Background, &sql, |mut row| {
            let (subject, tally, buckets) = (row.subject()?, read_tally(&mut row)?, read_buckets(&mut row)?);
            sums.entry(subject).or_default().add(&AddedUp {
                tally,
                buckets,
                members: row.take()?,
                revision: row.take()?,
            });
            Ok(())
        });
        read.await?;
        Ok(sums)
    }

    async fn rolled_up(&self, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, RolledUp>> {
        let keys = subject_keys(subjects);
        let columns = sql!("ns,id,likes,revision,", &micros_of("changed_at"));
        let select = self.pool.dialect().select_by_key(&columns, Lookup::new("subjects", "ns,id"), &keys, "");
        let rows = self.pool.query(Purpose::Scan, &select, |mut row| {
            let (subject, sum) = (row.subject()?, Sum { likes: row.take()?, revision: row.take()? });
            Ok((subject, RolledUp { sum, at_us: row.take()? }))
        });
        Ok(rows.await?.into_iter().collect())
    }

    async fn store_sums(&self, sums: &[(&Subject, Summary)], force: bool) -> StoreResult<()> {
        // Everyone locks in the same order, so nobody deadlocks.
        let sums = BTreeMap::from_iter(sums.iter().map(|(subject, summary)| (*subject, summary)));
        let scores = sums.iter().filter_map(|(subject, summary)| {
            let scored = summary.scored.as_ref()?;
            Some(row(subject, summary, &sql!(scored.count, ",", scored.score), scored.ranks))
        });
        let counts =
            sums.iter().map(|(subject, summary)| row(subject, summary, &sql!(summary.sum.likes), summary.ranks));
        // The reconciler goes by `subjects`, so that is last.
        let sql = sql! {
            &self.store("scores", &["total", "score"], scores, force, ""),
            &self.store("subjects", &["likes"], counts, force, ", changed_at=NOW(6)"),
        };
        self.pool.execute(Purpose::Background, &sql).await
    }

    async fn top(&self, ns: &Namespace, order: Order, limit: usize) -> StoreResult<Vec<(Id, u64, i64)>> {
        let (value, index, has_likes) = match order {
            Order::Count => ("total", "by_total", "total>0"),
            Order::Score => ("score", "by_score", "score IS NOT NULL"),
        };
        let select = sql! {
            "SELECT id,total,", value, " FROM ", order.table(), " FORCE INDEX (", index, ") WHERE ns=", ns,
            " AND ", has_likes, " ORDER BY ", value, " DESC,id LIMIT ", limit,
        };
        self.pool.query(Purpose::Counts, &select, |mut row| Ok((row.id()?, row.count()?, row.take()?))).await
    }

    async fn ranked(
        &self,
        ns: &Namespace,
        (order, window): (Order, Window),
        stretches: &[Stretch],
        limit_each: usize,
    ) -> StoreResult<Vec<Candidate>> {
        let (rank, mut sql) = (rank_column(window), Sql::default());
        for Stretch { ranks, after } in stretches {
            sql.push(&sql! {
                "SELECT ", rank, ",id,buckets FROM ", order.table(), " FORCE INDEX (", rank, ") WHERE ns=", ns,
                " AND (", rank, "=", ranks.start, " AND id>", after.as_ref().map_or("", Id::as_str).as_bytes(),
                " OR ", rank, ">", ranks.start, " AND ", rank, "<", ranks.end, ") ORDER BY ", rank, ",id LIMIT ", limit_each, ";",
            });
        }
        let read = |mut row: Row| Ok(Candidate { rank: row.take()?, id: row.id()?, buckets: read_buckets(&mut row)? });
        self.pool.query(Purpose::Counts, &sql, read).await
    }
}

impl Mysql {
    /// Upserts what [`row`] has made, where `own` are the columns that only this table has.
    fn store(
        &self,
        table: &'static str,
        own: &[&'static str],
        rows: impl Iterator<Item = Sql>,
        force: bool,
        also: &'static str,
    ) -> Sql {
        // The revision is last, since an assignment sees those before it.
        let columns = [own, &Window::ALL.map(rank_column), &["buckets", "revision"]].concat();
        let is_newer = if force { sql!("TRUE") } else { sql!("new.revision>=", table, ".revision") };
        // By this comment each shard of Vitess commits for itself, so the order of locks holds across shards too.
        let mut into = sql!("INSERT /*vt+ MULTI_SHARD_AUTOCOMMIT=1 */ INTO ", table, " (ns,id,");
        into.list(",", &columns, |sql, column| sql.push(*column)).push(")");
        let (mut update, mut sql) = (Sql::default(), Sql::default());
        update.list(",", columns, |sql, column| {
            sql.push(&sql!(column, "=IF(", &is_newer, ",new.", column, ",", table, ".", column, ")"))
        });
        sql.insert(&into, rows, |sql, row| sql.push(&row), &self.pool.dialect().or_update(&sql!(&update, also)));
        sql
    }
}

fn row(subject: &Subject, summary: &Summary, own: &Sql, ranks: [u64; 4]) -> Sql {
    let mut sql = sql!(subject, ",", own, ",");
    sql.list(",", ranks, |sql, rank| sql.push(rank));
    sql.push(",").push(summary.buckets.encoded().as_deref()).push(",").push(summary.sum.revision);
    sql
}
