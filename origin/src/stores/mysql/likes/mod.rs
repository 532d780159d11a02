//! The tables `likes` and `tombstones`.

pub(super) mod keys;
pub(super) mod merge;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use seawall_shared::ids::{Namespace, Subject, User};
use seawall_shared::register::Register;

use self::keys::{
    CHANGE, after_member, after_subject, after_user, delete_members, is_slice, read_change, select_members,
};
use self::merge::Locked;
use super::Mysql;
use super::client::{Dialect, Lookup, Row, Sql, sql};
use crate::ledger::{LikeRow, LikeTable, Merged, Merging, Purpose, SliceRows};
use crate::model::{Change, Slice, SliceChanges, group_by_slice};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
impl LikeTable for Mysql {
    async fn merge(&self, groups: &[SliceChanges], how: Merging) -> StoreResult<Vec<Merged>> {
        if self.pool.shards.load().count() == 1 {
            return merge::merge(&self.pool, groups, &how).await;
        }
        let merge_part = |places: Vec<usize>| {
            let (groups, how) = (Vec::from_iter(places.iter().map(|place| groups[*place].clone())), how.part(&places));
            async move { Ok(places.into_iter().zip(merge::merge(&self.pool, &groups, &how).await?)) }
        };
        let parts = self.on_each_shard(0..groups.len(), |place| groups[*place].lane, merge_part).await?;
        Ok(BTreeMap::from_iter(parts.into_iter().flatten()).into_values().collect())
    }

    async fn registers(&self, purpose: Purpose, pairs: &[(Subject, User)]) -> StoreResult<Vec<Option<Register>>> {
        let sought = |user: &User| Change { user: user.clone(), register: Register::from_stamp(0), at_us: 0 };
        let (groups, _) =
            group_by_slice(pairs.iter().map(|(subject, user)| (subject, self.lanes.of_user(user), sought(user))));
        let sql = select_members(self.pool.dialect(), &sql!("ns,id,", CHANGE), &groups);
        let rows = self.pool.query(purpose, &sql, |mut row| {
            let (subject, change) = (row.subject()?, read_change(&mut row)?);
            Ok(((subject, change.user), change.register))
        });
        let stored: HashMap<_, _> = rows.await?.into_iter().collect();
        Ok(pairs.iter().map(|pair| stored.get(pair).copied()).collect())
    }

    async fn small_slices(
        &self,
        purpose: Purpose,
        slices: &[&Slice],
        most: u64,
    ) -> StoreResult<HashMap<Slice, SliceRows>> {
        // A NULL in the key keeps MySQL from reading a large slice's rows at all.
        let rows = sql! {
            " LEFT JOIN likes l FORCE INDEX (PRIMARY) ON l.lane=lane_counts.lane AND l.ns=lane_counts.ns",
            " AND l.id=IF(lane_counts.members<=", most, ",lane_counts.id,NULL)",
        };
        let keys: Vec<_> =
            BTreeSet::from_iter(slices).into_iter().map(|(subject, lane)| sql!(subject, ",", *lane)).collect();
        let columns = sql! {
            "lane_counts.ns,lane_counts.id,lane_counts.lane,lane_counts.members,",
            "l.visitor,l.user,l.version,l.liked,l.reaction,l.amount,l.liked_at",
        };
        let from = Lookup { rows_each: most as usize, join: Some(&rows), ..Lookup::new("lane_counts", "ns,id,lane") };
        let mut lanes = Sql::default();
        if self.pool.dialect() == Dialect::Vitess {
            // Without this list, Vitess makes the join itself, with a query for each slice.
            lanes.push(" AND lane_counts.lane IN ").tuple(BTreeSet::from_iter(slices.iter().map(|(_, lane)| *lane)));
        }
        let sql = self.pool.dialect().select_by_key(&columns, from, &keys, &lanes);
        let mut found = HashMap::<Slice, SliceRows>::default();
        let read = self.pool.query(purpose, &sql, |mut row| {
            let slice = found.entry((row.subject()?, row.take()?)).or_default();
            slice.members = row.count()?;
            if !row.is_null_next() {
                slice.rows.push(read_change(&mut row)?);
            }
            Ok(())
        });
        read.await?;
        Ok(found)
    }

    async fn page(&self, (subject, lane): &Slice, after: Option<&User>, limit: usize) -> StoreResult<Vec<Change>> {
        let mut sql = sql!("SELECT ", CHANGE, " FROM likes FORCE INDEX (PRIMARY) WHERE ", &is_slice(subject, *lane));
        if let Some(user) = after {
            sql.push(" AND ").push(&after_user(user));
        }
        sql.push(" ORDER BY visitor,user LIMIT ").push(limit);
        self.pool.query(Purpose::Background, &sql, |mut row| read_change(&mut row)).await
    }

    async fn likes(&self, of: Option<&Subject>, after: Option<&LikeRow>, limit: usize) -> StoreResult<Vec<LikeRow>> {
        let mut sql = sql!("SELECT lane,visitor,user,liked_at,ns,id FROM likes FORCE INDEX (PRIMARY) WHERE liked=1");
        if let Some(subject) = of {
            sql.push(" AND ").is_subject(subject);
        }
        if let Some(LikeRow { subject, lane, user, .. }) = after {
            sql.push(" AND (");
            if of.is_none() {
                sql.push(&after_subject(subject)).push(" OR ").is_subject(subject).push(" AND ");
            }
            sql.push(&after_member(*lane, user)).push(")");
        }
        let (purpose, order) = match of {
            Some(_) => (Purpose::Counts, "lane,visitor,user"),
            None => (Purpose::Scan, "ns,id,lane,visitor,user"),
        };
        let read = |mut row: Row| {
            Ok(LikeRow { lane: row.take()?, user: row.user()?, at_us: row.take()?, subject: row.subject()? })
        };
        self.pool.query(purpose, sql.push(" ORDER BY ").push(order).push(" LIMIT ").push(limit), read).await
    }

    async fn likes_of(
        &self,
        user: &User,
        ns: Option<&Namespace>,
        before: Option<&(Subject, u64)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>> {
        let mut sql = sql! {
            "SELECT liked_at,ns,id FROM likes FORCE INDEX (by_user) WHERE user=", user.name().as_bytes(),
            " AND visitor=", user.is_visitor(), " AND liked=1",
            // With this, Vitess asks one shard.
            " AND lane=", self.lanes.of_user(user),
        };
        if let Some(ns) = ns {
            sql.push(" AND ns=").push(ns);
            if let Some((Subject { id, .. }, at_us)) = before {
                sql.push(&sql!(" AND (liked_at=", *at_us, " AND id<", id, " OR liked_at<", *at_us, ")"));
            }
            sql.push(" ORDER BY liked_at DESC,id DESC");
        }
        let read = |mut row: Row| row.take().and_then(|at_us| Ok((row.subject()?, at_us)));
        self.pool.query(Purpose::Counts, sql.push(" LIMIT ").push(limit), read).await
    }

    async fn tombstones(&self, up_to_version: u64, limit: usize) -> StoreResult<Vec<(Subject, Change)>> {
        let select = sql! {
            "SELECT version,ns,id,visitor,user FROM tombstones WHERE version <= ", up_to_version,
            " ORDER BY version LIMIT ", limit,
        };
        let read = |mut row: Row| {
            let register = Register::new(false, row.take()?);
            Ok((row.subject()?, Change { user: row.user()?, register, at_us: 0 }))
        };
        self.pool.query(Purpose::Background, &select, read).await
    }

    async fn forget(&self, tombstones: &[SliceChanges]) -> StoreResult<()> {
        let versions = tombstones.iter().flat_map(|group| &group.changes).map(|change| change.register.version());
        let Some(newest) = versions.max() else { return Ok(()) };
        // By itself and first, since it is in no lane.
        let raise = sql! {
            "INSERT INTO settings (name,value) VALUES ('forgotten',", newest, ")",
            &self.pool.dialect().or_update("value=GREATEST(settings.value,new.value)"),
        };
        self.pool.execute(Purpose::Background, &raise).await?;
        self.on_each_shard(tombstones.to_vec(), |group| group.lane, |part| self.delete_tombstones(part)).await.map(drop)
    }
}

impl Mysql {
    async fn delete_tombstones(&self, tombstones: Vec<SliceChanges>) -> StoreResult<()> {
        let Locked { transaction, slices } = Locked::slices(&self.pool, Purpose::Background, &tombstones).await?;
        let (dialect, mut sql, mut keys) = (self.pool.dialect(), Sql::default(), Vec::new());
        for mut group in tombstones {
            let key = |change: &Change| {
                sql!(change.register.version(), ",", &group.subject, ",", &change.user, ",", group.lane)
            };
            keys.extend(group.changes.iter().map(key));
            let stored = slices.get(&group.slice());
            group
                .changes
                .retain(|change| stored.and_then(|slice| slice.registers.get(&change.user)) == Some(&change.register));
            if !group.changes.is_empty() {
                let slice = is_slice(&group.subject, group.lane);
                sql.push(&delete_members(dialect, &group));
                sql.push(&sql!("UPDATE lane_counts SET members=members-", group.changes.len(), " WHERE ", &slice, ";"));
            }
        }
        sql.push(&dialect.delete_by_key(Lookup::new("tombstones", "version,ns,id,visitor,user,lane"), &keys));
        transaction.commit(sql).await
    }
}
