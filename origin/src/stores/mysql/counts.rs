//! The tables `lane_counts`, `subjects` and `bans`.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject, User};

use super::client::{Lookup, Row, Sql, sql};
use super::likes::keys::{after_subject, is_slice, read_tally, read_value};
use super::likes::merge::Locked;
use super::{Mysql, datetime, micros_of, queues};
use crate::ledger::{Census, Chosen, CountTables, Fact, Purpose, Repairs, RolledUp, StoredCounts, Sum};
use crate::model::{Slice, SliceChanges, Tally};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

const SLICES_PER_PAGE: usize = 1_024;
const SLICES: Lookup = Lookup::new("lane_counts", "ns,id");

#[async_trait]
impl CountTables for Mysql {
    async fn counts(&self, purpose: Purpose, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, StoredCounts>> {
        let keys: Vec<_> = BTreeSet::from_iter(subjects).into_iter().map(|subject| sql!(*subject)).collect();
        let of_subject = sql!("ns,id,NULL,likes,revision,", &micros_of("changed_at"), ",base,alias");
        let slices = Lookup { rows_each: self.lanes.count().into(), ..SLICES };
        let sql = sql! {
            &self.pool.dialect().select_by_key(&of_subject, Lookup::new("subjects", "ns,id"), &keys, ""),
            &self.pool.dialect().select_by_key("ns,id,lane,likes,reactions,revision", slices, &keys, ""),
        };
        let mut counts = HashMap::<Subject, StoredCounts>::default();
        let read = self.pool.query(purpose, &sql, |mut row| {
            let stored = counts.entry(row.subject()?).or_default();
            if let Some(lane) = row.take()? {
                stored.add_slice(lane, read_tally(&mut row)?, row.take()?);
            } else {
                let sum = Sum { likes: row.take()?, revision: row.take()? };
                stored.rolled_up = Some(RolledUp { sum, at_us: row.take()? });
                stored.base = row.count()?;
                stored.alias =
                    Some(row.take::<String>()?).filter(|id| !id.is_empty()).and_then(|id| Id::parse(&id).ok());
            }
            Ok(())
        });
        read.await?;
        // Shards answer in any order.
        counts.values_mut().for_each(|stored| stored.slices.sort_unstable_by_key(|(lane, _)| *lane));
        Ok(counts)
    }

    async fn sums(&self, subjects: &[&Subject]) -> StoreResult<Vec<(Subject, Sum)>> {
        let keys: Vec<_> = BTreeSet::from_iter(subjects).into_iter().map(|subject| sql!(*subject)).collect();
        let sql = self.pool.dialect().select_by_key("ns,id,SUM(likes),SUM(revision)", SLICES, &keys, " GROUP BY ns,id");
        let read = |mut row: Row| Ok((row.subject()?, Sum { likes: row.take()?, revision: row.take()? }));
        self.pool.query(Purpose::Background, &sql, read).await
    }

    async fn store_sums(&self, sums: &[(&Subject, Sum)], force: bool) -> StoreResult<()> {
        let update = self.pool.dialect().or_update(match force {
            true => "likes=new.likes, revision=new.revision, changed_at=NOW(6)",
            false => {
                "likes=IF(new.revision>=subjects.revision,new.likes,subjects.likes), \
                 revision=GREATEST(subjects.revision,new.revision), changed_at=NOW(6)"
            }
        });
        // Everyone locks in the same order, so nobody deadlocks.
        let (sums, mut sql) = (sums.iter().copied().collect::<BTreeMap<_, _>>(), Sql::default());
        // By this comment each shard of Vitess commits for itself, so that holds across shards too.
        let into = "INSERT /*vt+ MULTI_SHARD_AUTOCOMMIT=1 */ INTO subjects (ns,id,likes,revision)";
        sql.insert(
            into,
            sums,
            |sql, (subject, sum)| sql.push(&sql!(subject, ",", sum.likes, ",", sum.revision)),
            &update,
        );
        self.pool.execute(Purpose::Background, &sql).await
    }

    async fn top(&self, ns: &Namespace, limit: usize) -> StoreResult<Vec<(Id, u64)>> {
        let select = sql! {
            "SELECT id,total FROM subjects FORCE INDEX (by_total) WHERE ns=", ns,
            " AND total>0 ORDER BY total DESC,id LIMIT ", limit,
        };
        self.pool.query(Purpose::Counts, &select, |mut row| Ok((row.id()?, row.count()?))).await
    }

    async fn subjects(
        &self,
        chosen: Chosen,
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

    async fn size(&self, chosen: Chosen) -> StoreResult<(u64, u64)> {
        let select = sql!("SELECT COUNT(*), COALESCE(SUM(likes),0) FROM subjects WHERE ", &condition(chosen));
        let size = self.pool.query(Purpose::Scan, &select, |mut row| Ok((row.count()?, row.count()?)));
        Ok(size.await?.pop().unwrap_or_default())
    }

    async fn census(&self, subjects: &[Subject]) -> StoreResult<Census> {
        if subjects.is_empty() {
            return Ok(Census::default());
        }
        let mut chosen = Sql::default();
        chosen.list(" OR ", subjects, |sql, subject| sql.is_subject(subject));
        // A single statement reads one snapshot, so live writes cannot make the two sides differ.
        let select = sql! {
            "SELECT ns,id,lane,COUNT(*),TRUE,SUM(liked),NULL,reaction,amount FROM likes WHERE ", &chosen,
            " GROUP BY ns,id,lane,reaction,amount",
            " UNION ALL SELECT ns,id,lane,members,FALSE,likes,reactions,NULL,NULL FROM lane_counts WHERE ", &chosen,
        };
        let (select, mut census) = (self.pool.dialect().unlimited(&select), Census::default());
        let read = self.pool.query(Purpose::Scan, &select, |mut row| {
            let (slice, members, is_of_rows) = ((row.subject()?, row.take()?), row.take()?, row.take()?);
            let tally = read_tally(&mut row)?;
            match is_of_rows {
                true => census.add_rows(slice, read_value(&mut row)?, tally.likes, members),
                false => census.add_tally(slice, &tally, members),
            }
            Ok(())
        });
        read.await?;
        Ok(census)
    }

    async fn recount(&self, (subject, lane): &Slice) -> StoreResult<()> {
        let group = SliceChanges { subject: subject.clone(), lane: *lane, changes: Vec::new() };
        let Locked { mut transaction, .. } = Locked::slices(&self.pool, Purpose::Scan, &[group]).await?;
        let (slice, mut tally, mut members) = (is_slice(subject, *lane), Tally::default(), 0);
        let select =
            sql!("SELECT reaction,amount,SUM(liked),COUNT(*) FROM likes WHERE ", &slice, " GROUP BY reaction,amount");
        for mut row in transaction.query(&select).await? {
            tally.add_likes(read_value(&mut row)?, row.take()?);
            members += row.count()?;
        }
        let update = sql! {
            "UPDATE lane_counts SET likes=", tally.likes, ", reactions=", tally.encoded_reactions().as_deref(),
            ", members=", members, ", revision=revision+1 WHERE ", &slice, ";",
        };
        transaction.commit(update).await
    }

    async fn merge_facts(&self, facts: &[Fact], version: u64, repairs: Repairs) -> StoreResult<()> {
        let (mut bases, mut aliases, mut bans) = (Vec::new(), Vec::new(), Vec::new());
        for fact in facts {
            match fact {
                Fact::Base(subject, base) => bases.push(sql!(subject, ",", *base)),
                Fact::Alias(subject, id) => {
                    aliases.push(sql!(subject, ",", id.as_ref().map_or("", Id::as_str).as_bytes()))
                }
                Fact::Ban(user, banned) => bans.push(sql!(self.lanes.of_user(user), ",", user, ",", *banned)),
            }
        }
        let mut sql = queues::insert_repairs(&repairs);
        if self.pool.shards.load().count() > 1 {
            // One shard may commit a fact while another fails to commit its repair. These fall due after either.
            let later = Repairs { delay: repairs.delay + Purpose::Background.timeout(), ..repairs };
            self.pool.execute(Purpose::Background, &queues::insert_repairs(&later)).await?;
        }
        for (rows, table, key, value, its_version, also) in [
            (bases, "subjects", "ns,id", "base", "base_version", ", changed_at=NOW(6)"),
            (aliases, "subjects", "ns,id", "alias", "alias_version", ""),
            (bans, "bans", "lane,visitor,user", "banned", "version", ""),
        ] {
            let (old, old_version) = (sql!(table, ".", value), sql!(table, ".", its_version));
            let assignments = sql! {
                value, "=IF((", version, ",new.", value, ")>(", &old_version, ",",
                &old, "),new.", value, ",", &old, "), ",
                its_version, "=GREATEST(", &old_version, ",", version, ")", also,
            };
            let update = self.pool.dialect().or_update(&assignments);
            let into = sql!("INSERT INTO ", table, " (", key, ",", value, ",", its_version, ")");
            sql.insert(&into, &rows, |sql, row| sql.push(row).push(",").push(version), &update);
        }
        self.pool.transact(Purpose::Background, &sql).await
    }

    async fn is_banned(&self, user: &User) -> StoreResult<bool> {
        let select = sql! {
            "SELECT banned FROM bans WHERE lane=", self.lanes.of_user(user), " AND visitor=", user.is_visitor(),
            " AND user=", user.name().as_bytes(),
        };
        Ok(self.number(Purpose::Counts, &select).await? == 1)
    }
}

fn page(after: Option<&Subject>, limit: usize) -> Sql {
    sql!(&after.map_or(sql!("TRUE"), after_subject), " ORDER BY ns,id LIMIT ", limit)
}

fn condition(chosen: Chosen) -> Sql {
    match chosen {
        Chosen::All => sql!("TRUE"),
        Chosen::ChangedSince(unix_us) => sql!("changed_at >= ", &datetime(unix_us)),
        Chosen::WithBase => sql!("base>0"),
    }
}
