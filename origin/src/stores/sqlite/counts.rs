//! The tables `lane_counts`, `subjects` and `bans`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use async_trait::async_trait;
use rusqlite::Connection;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Value;

use super::client::{Now, Row, Sql, sql};
use super::{Sqlite, queues};
use crate::ledger::{Census, Chosen, CountTables, Fact, Purpose, Repairs, RolledUp, StoredCounts, Sum};
use crate::model::{Slice, Tally};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

/// Fewer changed subjects than this are found by their times, and sorted anew for each page. For more, one pass
/// through the table is cheaper.
const FEW_CHANGED: u64 = 5_000;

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

    async fn sums(&self, subjects: &[&Subject]) -> StoreResult<Vec<(Subject, Sum)>> {
        let select = |subject| {
            sql!("SELECT ns,id,SUM(likes),SUM(revision) FROM lane_counts WHERE ns=? AND id=? GROUP BY ns,id", subject)
        };
        let read = |row: &mut Row| Ok((row.subject()?, Sum { likes: row.take()?, revision: row.take()? }));
        self.query(Purpose::Background, subjects.iter().copied().map(select).collect(), read).await
    }

    async fn store_sums(&self, sums: &[(&Subject, Sum)], force: bool) -> StoreResult<()> {
        let store = |&(subject, sum): &(&Subject, Sum)| {
            sql! {
                "INSERT INTO subjects (ns,id,likes,revision,changed_at) VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE
                 SET likes=IIF(?6 OR ?4>=revision, ?3, likes), revision=IIF(?6, ?4, MAX(?4,revision)), changed_at=?5",
                subject, sum.likes, sum.revision, Now, force,
            }
        };
        self.execute(Purpose::Background, sums.iter().map(store).collect()).await
    }

    async fn top(&self, ns: &Namespace, limit: usize) -> StoreResult<Vec<(Id, u64)>> {
        let select = sql! {
            "SELECT id,total FROM subjects INDEXED BY by_total WHERE ns=? AND total>0 ORDER BY total DESC,id LIMIT ?",
            ns, limit,
        };
        self.query(Purpose::Counts, vec![select], |row| Ok((row.id()?, row.count()?))).await
    }

    async fn subjects(
        &self,
        chosen: Chosen,
        after: Option<&Subject>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>> {
        let (ns, id) = after.map_or(("", ""), |after| (after.ns.as_str(), after.id.as_str()));
        let page = |rows| sql!("SELECT {} (ns,id)>(?1,?2) ORDER BY ns,id LIMIT ?3", ns, id, limit).with(rows);
        let selects = match chosen {
            Chosen::All => {
                vec![page("DISTINCT ns,id,0 FROM lane_counts WHERE"), page("ns,id,base FROM subjects WHERE")]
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

    async fn size(&self, chosen: Chosen) -> StoreResult<(u64, u64)> {
        let select = sql!("SELECT COUNT(*), COALESCE(SUM(likes),0) FROM subjects {}");
        let select = match chosen {
            Chosen::All => select.with(""),
            Chosen::ChangedSince(unix_us) => select.with("WHERE changed_at>=?").bind(unix_us),
            Chosen::WithBase => select.with("WHERE base>0"),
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
            let mut census = Census::default();
            for subject in &subjects {
                count_rows(connection, subject, 0..=Lane::MAX, |lane, value, likes, members| {
                    census.add_rows((subject.clone(), lane), value, likes, members);
                })?;
                sql!("SELECT lane,likes,reactions,members FROM lane_counts WHERE ns=? AND id=?", subject).rows(
                    connection,
                    |row| {
                        census.add_tally((subject.clone(), row.take()?), &row.tally()?, row.take()?);
                        Ok(())
                    },
                )?;
            }
            Ok(census)
        };
        self.read(Purpose::Scan, read).await
    }

    async fn recount(&self, slice: &Slice) -> StoreResult<()> {
        let (subject, lane) = slice.clone();
        let write = move |connection: &Connection| {
            let (mut tally, mut members) = (Tally::default(), 0);
            count_rows(connection, &subject, lane..=lane, |_, value, likes, rows| {
                tally.add_likes(value, likes);
                members += rows;
            })?;
            let store = sql! {
                "INSERT INTO lane_counts (ns,id,lane,likes,reactions,members,revision) VALUES (?,?,?,?,?,?,1)
                 ON CONFLICT DO UPDATE SET likes=?4, reactions=?5, members=?6, revision=revision+1",
                &subject, lane, tally.likes, tally.encoded_reactions().as_deref(), members,
            };
            store.run(connection).map(drop)
        };
        self.write(Purpose::Scan, write).await
    }

    async fn merge_facts(&self, facts: &[Fact], version: u64, repairs: Repairs) -> StoreResult<()> {
        let mut statements = queues::insert_repairs(&repairs);
        statements.extend(facts.iter().map(|fact| self.merge_fact(fact, version)));
        self.execute(Purpose::Background, statements).await
    }

    async fn is_banned(&self, user: &User) -> StoreResult<bool> {
        let select =
            sql!("SELECT banned FROM bans WHERE lane=? AND visitor=? AND user=?", self.lanes.of_user(user), user);
        Ok(self.number(Purpose::Counts, select).await? == 1)
    }
}

impl Sqlite {
    fn merge_fact(&self, fact: &Fact, version: u64) -> Sql {
        match fact {
            Fact::Base(subject, base) => sql! {
                "INSERT INTO subjects (ns,id,base_version,base,changed_at) VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE
                 SET base=IIF((?3,?4)>(base_version,base), ?4, base), base_version=MAX(?3,base_version), changed_at=?5",
                subject, version, *base, Now,
            },
            Fact::Alias(subject, id) => sql! {
                "INSERT INTO subjects (ns,id,alias_version,alias,changed_at) VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE
                 SET alias_version=?3, alias=?4 WHERE (?3,?4)>(alias_version,alias)",
                subject, version, id.as_ref().map_or("", Id::as_str), Now,
            },
            Fact::Ban(user, banned) => sql! {
                "INSERT INTO bans (lane,visitor,user,version,banned) VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE
                 SET version=?4, banned=?5 WHERE (?4,?5)>(version,banned)",
                self.lanes.of_user(user), user, version, *banned,
            },
        }
    }
}

fn stored_counts(connection: &Connection, subject: &Subject) -> StoreResult<StoredCounts> {
    let mut stored = StoredCounts::default();
    sql!("SELECT likes,revision,changed_at,base,alias FROM subjects WHERE ns=? AND id=?", subject).row(
        connection,
        |row| {
            stored.rolled_up =
                Some(RolledUp { sum: Sum { likes: row.take()?, revision: row.take()? }, at_us: row.take()? });
            stored.base = row.count()?;
            stored.alias = Some(row.take::<String>()?).filter(|id| !id.is_empty()).and_then(|id| Id::parse(&id).ok());
            Ok(())
        },
    )?;
    sql!("SELECT lane,likes,reactions,revision FROM lane_counts WHERE ns=? AND id=?", subject).rows(
        connection,
        |row| {
            stored.add_slice(row.take()?, row.tally()?, row.take()?);
            Ok(())
        },
    )?;
    Ok(stored)
}

/// Tells `add` of rows that share a lane and a value: how many are likes, and how many there are.
fn count_rows(
    connection: &Connection,
    subject: &Subject,
    lanes: RangeInclusive<Lane>,
    mut add: impl FnMut(Lane, Value, i64, i64),
) -> StoreResult<()> {
    // Grouping by value would sort every row in a temporary file, so only the plain ones are grouped.
    let select = sql! {
        "WITH chosen AS NOT MATERIALIZED (SELECT * FROM likes WHERE ns=? AND id=? AND lane BETWEEN ? AND ?)
         SELECT lane,NULL,NULL,SUM(liked),COUNT(*) FROM chosen WHERE COALESCE(reaction,amount) IS NULL GROUP BY lane
         UNION ALL SELECT lane,reaction,amount,liked,1 FROM chosen WHERE COALESCE(reaction,amount) IS NOT NULL",
        subject, *lanes.start(), *lanes.end(),
    };
    select.rows(connection, |row| {
        add(row.take()?, row.value()?, row.take()?, row.take()?);
        Ok(())
    })?;
    Ok(())
}
