//! The tables `lane_counts` and `subjects`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;

use super::client::{Lookup, Sql, sql};
use super::likes::keys::{after_subject, read_buckets, read_tally, read_value, subject_keys};
use super::likes::merge::Locked;
use super::{Mysql, datetime, queues};
use crate::ledger::{Census, Chosen, CountTables, Purpose, Recount, Repairs, StoredCounts};
use crate::model::SliceChanges;
use crate::model::windows::{TICK_US, Window};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

const SLICES_PER_PAGE: usize = 1_024;

impl Mysql {
    /// How to find all the slices of a subject.
    pub(super) fn slices(&self) -> Lookup<'static> {
        Lookup { rows_each: self.lanes.count().into(), ..Lookup::new("lane_counts", "ns,id") }
    }
}

#[async_trait]
impl CountTables for Mysql {
    async fn counts(&self, purpose: Purpose, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, StoredCounts>> {
        let keys = subject_keys(subjects);
        let sql = sql! {
            &self.pool.dialect().select_by_key("ns,id,NULL,base", Lookup::new("subjects", "ns,id"), &keys, ""),
            &self.pool.dialect().select_by_key("ns,id,lane,likes,reactions,revision", self.slices(), &keys, ""),
        };
        let mut counts = HashMap::<Subject, StoredCounts>::default();
        let read = self.pool.query(purpose, &sql, |mut row| {
            let subject = row.subject()?;
            if let Some(lane) = row.take()? {
                counts.entry(subject).or_default().add_slice(lane, read_tally(&mut row)?, row.take()?);
            } else if let base @ 1.. = row.count()? {
                counts.entry(subject).or_default().base = base;
            }
            Ok(())
        });
        read.await?;
        // Shards answer in any order.
        counts.values_mut().for_each(|stored| stored.slices.sort_unstable_by_key(|(lane, _)| *lane));
        Ok(counts)
    }

    async fn subjects(
        &self,
        chosen: Chosen<'_>,
        after: Option<&Subject>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>> {
        let select = sql!("SELECT ns,id,base FROM subjects WHERE ", &condition(chosen), " AND ", &page(after, limit));
        let rolled_up = self.pool.query(Purpose::Scan, &select, |mut row| Ok((row.subject()?, row.count()?))).await?;
        let mut subjects = BTreeMap::new();
        // For a DISTINCT, Vitess would have each shard read the whole table.
        while matches!(chosen, Chosen::All) && subjects.len() < limit {
            let after = subjects.last_key_value().map(|(last, _)| last).or(after);
            let select = sql!("SELECT ns,id FROM lane_counts WHERE ", &page(after, SLICES_PER_PAGE));
            let slices = self.pool.query(Purpose::Scan, &select, |mut row| Ok((row.subject()?, 0))).await?;
            let is_last = slices.len() < SLICES_PER_PAGE;
            subjects.extend(slices);
            if is_last {
                break;
            }
        }
        subjects.extend(rolled_up);
        Ok(subjects.into_iter().take(limit).collect())
    }

    async fn size(&self, chosen: Chosen<'_>) -> StoreResult<(u64, u64)> {
        let select = sql!("SELECT COUNT(*), COALESCE(SUM(likes),0) FROM subjects WHERE ", &condition(chosen));
        let size = self.pool.query(Purpose::Scan, &select, |mut row| Ok((row.count()?, row.count()?)));
        Ok(size.await?.pop().unwrap_or_default())
    }

    async fn census(&self, subjects: &[Subject]) -> StoreResult<Census> {
        let (mut census, chosen) = (Census::begin(), is_any(subjects));
        if subjects.is_empty() {
            return Ok(census);
        }
        let recent = census.recent_us();
        // A single statement reads one snapshot, so live writes cannot make the two sides differ.
        let select = sql! {
            "SELECT ns,id,lane,COUNT(*),TRUE,SUM(liked),NULL,NULL,reaction,amount,",
            "SUM(liked AND liked_at>=", recent.start, " AND liked_at<", recent.end, ") FROM likes WHERE ", &chosen,
            " GROUP BY ns,id,lane,reaction,amount",
            " UNION ALL SELECT ns,id,lane,members,FALSE,likes,reactions,buckets,NULL,NULL,0 FROM lane_counts WHERE ", &chosen,
        };
        let select = self.pool.dialect().unlimited(&select);
        let read = self.pool.query(Purpose::Scan, &select, |mut row| {
            let (slice, members, is_of_rows) = ((row.subject()?, row.take()?), row.take()?, row.take()?);
            let (tally, buckets) = (read_tally(&mut row)?, read_buckets(&mut row)?);
            match is_of_rows {
                true => census.add_rows(slice, read_value(&mut row)?, tally.likes, members, row.take()?),
                false => census.add_stored(slice, &tally, members, &buckets),
            }
            Ok(())
        });
        read.await?;
        Ok(census)
    }

    async fn recount(&self, lane: Lane, subjects: &[Subject]) -> StoreResult<()> {
        let groups =
            subjects.iter().map(|subject| SliceChanges { subject: subject.clone(), lane, changes: Vec::new() });
        let Locked { mut transaction, .. } = Locked::slices(&self.pool, Purpose::Scan, &Vec::from_iter(groups)).await?;
        let (mut recount, mut bucket) = (Recount::begin(subjects), sql!("CASE"));
        for window in Window::ALL {
            let (start_us, step_us) = (window.start(recount.now_us) * TICK_US, window.step() * TICK_US);
            bucket.push(&sql!(" WHEN liked_at>=", start_us, " THEN liked_at DIV ", step_us, "*", step_us));
        }
        let select = sql! {
            "SELECT ns,id,reaction,amount,", &bucket, " ELSE 0 END AS bucket,SUM(liked),COUNT(*) FROM likes",
            " WHERE lane=", lane, " AND (", &is_any(subjects), ") GROUP BY ns,id,reaction,amount,bucket",
        };
        for mut row in transaction.query(&select).await? {
            recount.add_rows(row.subject()?, read_value(&mut row)?, row.take()?, row.take()?, row.take()?);
        }
        let mut sql = Sql::default();
        sql.insert(
            "INSERT INTO lane_counts (ns,id,lane,likes,reactions,buckets,members)",
            &recount.slices,
            |sql, (subject, slice)| {
                sql.push(&sql!(
                    subject,
                    ",",
                    lane,
                    ",",
                    slice.tally.likes,
                    ",",
                    slice.tally.encoded_reactions().as_deref()
                ));
                sql.push(",").push(slice.buckets.encoded().as_deref()).push(",").push(slice.members)
            },
            &self.pool.dialect().or_update(
                "likes=new.likes, reactions=new.reactions, buckets=new.buckets, members=new.members, \
                 revision=lane_counts.revision+1",
            ),
        );
        transaction.commit(sql).await
    }

    async fn bases(&self, subjects: &[Subject]) -> StoreResult<HashMap<Subject, (u64, u64)>> {
        let (keys, from) =
            (Vec::from_iter(subjects.iter().map(|subject| sql!(subject))), Lookup::new("subjects", "ns,id"));
        let select = self.pool.dialect().select_by_key("ns,id,base_version,base", from, &keys, "");
        let rows =
            self.pool.query(Purpose::Background, &select, |mut row| Ok((row.subject()?, (row.take()?, row.count()?))));
        Ok(rows.await?.into_iter().collect())
    }

    async fn merge_bases(&self, bases: &[(Subject, u64)], version: u64, repairs: Repairs) -> StoreResult<()> {
        let mut sql = queues::insert_repairs(&repairs);
        if self.pool.shards.load().count() > 1 {
            // One shard may commit a base while another fails to commit its repair. These fall due after either.
            let later = Repairs { delay: repairs.delay + Purpose::Background.timeout(), ..repairs };
            self.pool.execute(Purpose::Background, &queues::insert_repairs(&later)).await?;
        }
        sql.insert(
            "INSERT INTO subjects (ns,id,base,base_version)",
            bases,
            |sql, (subject, base)| sql.push(&sql!(subject, ",", *base, ",", version)),
            &self.pool.dialect().or_update(
                "base=IF((new.base_version,new.base)>(subjects.base_version,subjects.base),new.base,subjects.base), \
                 base_version=GREATEST(subjects.base_version,new.base_version), changed_at=NOW(6)",
            ),
        );
        self.pool.transact(Purpose::Background, &sql).await
    }
}

fn is_any(subjects: &[Subject]) -> Sql {
    let mut sql = Sql::default();
    sql.list(" OR ", subjects, |sql, subject| sql.is_subject(subject));
    sql
}

fn page(after: Option<&Subject>, limit: usize) -> Sql {
    sql!(&after.map_or(sql!("TRUE"), after_subject), " ORDER BY ns,id LIMIT ", limit)
}

fn condition(chosen: Chosen<'_>) -> Sql {
    match chosen {
        Chosen::All => sql!("TRUE"),
        Chosen::ChangedSince(unix_us) => sql!("changed_at >= ", &datetime(unix_us)),
        Chosen::WithBase => sql!("base>0"),
        Chosen::In(ns) => sql!("ns=", ns),
    }
}
