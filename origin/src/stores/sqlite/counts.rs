//! The tables `lane_counts` and `subjects`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use rusqlite::Connection;
use seawall_shared::ids::Subject;
use seawall_shared::lanes::Lane;

use super::client::{Now, sql};
use super::{Sqlite, queues, run_all};
use crate::ledger::{Census, Chosen, CountTables, Purpose, Recount, Repairs, StoredCounts};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

/// Fewer changed subjects than this are found by their times, and sorted anew for each page. For more, one pass
/// through the table is cheaper.
const FEW_CHANGED: u64 = 5_000;
const USUAL_SLICES: usize = 16;

#[async_trait]
impl CountTables for Sqlite {
    async fn counts(&self, purpose: Purpose, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, StoredCounts>> {
        let subjects: Vec<Subject> = subjects.iter().copied().cloned().collect();
        let read = move |connection: &Connection| {
            let mut counts = HashMap::default();
            for subject in subjects {
                let stored = stored_counts(connection, &subject)?;
                counts.extend((stored != StoredCounts::default()).then_some((subject, stored)));
            }
            Ok(counts)
        };
        self.read(purpose, read).await
    }

    async fn subjects(
        &self,
        chosen: Chosen<'_>,
        after: Option<&Subject>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>> {
        let (ns, id) = after.map_or(("", ""), |after| (after.ns.as_str(), after.id.as_str()));
        let page = |rows| sql!("SELECT {} (ns,id)>(?1,?2) ORDER BY ns,id LIMIT ?3", ns, id, limit).with(rows);
        let selects = match chosen {
            Chosen::All => {
                vec![page("DISTINCT ns,id,0 FROM lane_counts WHERE"), page("ns,id,base FROM subjects WHERE")]
            }
            Chosen::In(wanted) => {
                let id = if ns == wanted.as_str() { id } else { "" };
                vec![sql!("SELECT ns,id,base FROM subjects WHERE ns=? AND id>? ORDER BY id LIMIT ?", wanted, id, limit)]
            }
            Chosen::WithBase => vec![page("ns,id,base FROM subjects INDEXED BY with_base WHERE base>0 AND")],
            Chosen::ChangedSince(unix_us) => {
                let changed = sql!(
                    "SELECT COUNT(*) FROM (SELECT 1 FROM subjects WHERE changed_at>=? LIMIT ?)",
                    unix_us,
                    FEW_CHANGED
                );
                let rows = match self.number(Purpose::Scan, changed).await? {
                    ..FEW_CHANGED => "ns,id,base FROM subjects INDEXED BY by_change WHERE changed_at>=?4 AND",
                    // The plus keeps SQLite from using the index.
                    _ => "ns,id,base FROM subjects WHERE +changed_at>=?4 AND",
                };
                vec![page(rows).bind(unix_us)]
            }
        };
        let rows = self.query(Purpose::Scan, selects, |row| Ok((row.subject()?, row.count()?))).await?;
        Ok(rows.into_iter().collect::<BTreeMap<_, _>>().into_iter().take(limit).collect())
    }

    async fn size(&self, chosen: Chosen<'_>) -> StoreResult<(u64, u64)> {
        let select = sql!("SELECT COUNT(*), COALESCE(SUM(likes),0) FROM subjects {}");
        let select = match chosen {
            Chosen::All => select.with(""),
            Chosen::ChangedSince(unix_us) => select.with("WHERE changed_at>=?").bind(unix_us),
            Chosen::WithBase => select.with("WHERE base>0"),
            Chosen::In(ns) => select.with("WHERE ns=?").bind(ns),
        };
        Ok(self
            .query(Purpose::Scan, vec![select], |row| Ok((row.count()?, row.count()?)))
            .await?
            .pop()
            .unwrap_or_default())
    }

    async fn census(&self, subjects: &[Subject]) -> StoreResult<Census> {
        let subjects = subjects.to_vec();
        let read = move |connection: &Connection| {
            let mut census = Census::begin();
            subjects.iter().try_for_each(|subject| take_census(connection, subject, &mut census))?;
            Ok(census)
        };
        self.read(Purpose::Scan, read).await
    }

    async fn recount(&self, lane: Lane, subjects: &[Subject]) -> StoreResult<()> {
        let subjects = subjects.to_vec();
        let write = move |connection: &Connection| {
            let mut recount = Recount::begin(&subjects);
            for subject in &subjects {
                let rows = sql!(
                    "SELECT reaction,amount,liked_at,liked FROM likes WHERE ns=? AND id=? AND lane=?",
                    subject,
                    lane
                );
                rows.rows(connection, |row| {
                    recount.add_rows(subject.clone(), row.value()?, row.take()?, row.take()?, 1);
                    Ok(())
                })?;
            }
            let stores = recount.slices.iter().map(|(subject, slice)| {
                sql! {
                    "INSERT INTO lane_counts (ns,id,lane,likes,reactions,buckets,members,revision) VALUES (?,?,?,?,?,?,?,1)
                     ON CONFLICT DO UPDATE SET likes=?4, reactions=?5, buckets=?6, members=?7, revision=revision+1",
                    subject, lane, slice.tally.likes, slice.tally.encoded_reactions().as_deref(),
                    slice.buckets.encoded().as_deref(), slice.members,
                }
            });
            run_all(connection, stores)
        };
        self.write(Purpose::Scan, write).await
    }

    async fn bases(&self, subjects: &[Subject]) -> StoreResult<HashMap<Subject, (u64, u64)>> {
        let select = |subject| sql!("SELECT ns,id,base_version,base FROM subjects WHERE ns=? AND id=?", subject);
        let selects = subjects.iter().map(select).collect();
        let rows = self.query(Purpose::Background, selects, |row| Ok((row.subject()?, (row.take()?, row.count()?))));
        Ok(rows.await?.into_iter().collect())
    }

    async fn merge_bases(&self, bases: &[(Subject, u64)], version: u64, repairs: Repairs) -> StoreResult<()> {
        let mut statements = queues::insert_repairs(&repairs);
        statements.extend(bases.iter().map(|(subject, base)| {
            sql! {
                "INSERT INTO subjects (ns,id,base_version,base,changed_at) VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE
                 SET base=IIF((?3,?4)>(base_version,base), ?4, base), base_version=MAX(?3,base_version), changed_at=?5",
                subject, version, *base, Now,
            }
        }));
        self.execute(Purpose::Background, statements).await
    }
}

fn stored_counts(connection: &Connection, subject: &Subject) -> StoreResult<StoredCounts> {
    // Few subjects have a base, so this index stays in the cache, where the table would cost each of them a page.
    let base = sql!("SELECT base FROM subjects INDEXED BY with_base WHERE ns=? AND id=? AND base>0", subject);
    let base = base.row(connection, |row| row.count())?.unwrap_or(0);
    let mut stored = StoredCounts { base, slices: Vec::with_capacity(USUAL_SLICES), ..StoredCounts::default() };
    sql!("SELECT lane,likes,reactions,revision FROM lane_counts WHERE ns=? AND id=?", subject).rows(
        connection,
        |row| {
            stored.add_slice(row.take()?, row.tally()?, row.take()?);
            Ok(())
        },
    )?;
    Ok(stored)
}

fn take_census(connection: &Connection, subject: &Subject, census: &mut Census) -> StoreResult<()> {
    // Grouping by value would sort every row in a temporary file, so only the plain ones are grouped.
    let rows = sql! {
        "WITH chosen AS NOT MATERIALIZED (SELECT *, liked AND liked_at>=? AND liked_at<? AS recent FROM likes WHERE ns=? AND id=?)
         SELECT lane,NULL,NULL,SUM(liked),COUNT(*),SUM(recent) FROM chosen WHERE COALESCE(reaction,amount) IS NULL GROUP BY lane
         UNION ALL SELECT lane,reaction,amount,liked,1,recent FROM chosen WHERE COALESCE(reaction,amount) IS NOT NULL",
        census.recent_us().start, census.recent_us().end, subject,
    };
    rows.rows(connection, |row| {
        census.add_rows((subject.clone(), row.take()?), row.value()?, row.take()?, row.take()?, row.take()?);
        Ok(())
    })?;
    let stored = sql!("SELECT lane,likes,reactions,members,buckets FROM lane_counts WHERE ns=? AND id=?", subject);
    stored.rows(connection, |row| {
        census.add_stored((subject.clone(), row.take()?), &row.tally()?, row.take()?, &row.buckets()?);
        Ok(())
    })?;
    Ok(())
}
