//! The tables `likes` and `tombstones`.

pub(super) mod keys;
pub(super) mod merge;
mod remove;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::register::Register;

use self::keys::{CHANGE, after_member, after_row, after_user, is_slice, read_change, read_value, select_members};
use super::Mysql;
use super::client::{Dialect, Lookup, Row, Sql, sql};
use crate::ledger::{LikeRow, LikeTable, Merged, Merging, Purpose, SliceRows};
use crate::model::{Change, Selection, Slice, SliceChanges, group_by_slice};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

/// A row of `tombstones` in the columns of [`CHANGE`].
const TOMBSTONE: &str = "visitor,user,version,FALSE,NULL,NULL,0";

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
        let mut sql = sql!(
            "SELECT lane,visitor,user,liked_at,ns,id,reaction,amount FROM likes FORCE INDEX (PRIMARY) WHERE liked=1"
        );
        if let Some(subject) = of {
            sql.push(" AND ").is_subject(subject);
        }
        if let Some(LikeRow { subject, lane, user, .. }) = after {
            let later = if of.is_some() { after_member(*lane, user) } else { after_row(subject, *lane, user) };
            sql.push(" AND ").push(&later);
        }
        let (purpose, order) = match of {
            Some(_) => (Purpose::Counts, "lane,visitor,user"),
            None => (Purpose::Scan, "ns,id,lane,visitor,user"),
        };
        let read = |mut row: Row| {
            let (lane, user, at_us, subject) = (row.take()?, row.user()?, row.take()?, row.subject()?);
            Ok(LikeRow { subject, lane, user, at_us, value: read_value(&mut row)? })
        };
        self.pool.query(purpose, sql.push(" ORDER BY ").push(order).push(" LIMIT ").push(limit), read).await
    }

    async fn rows(
        &self,
        ns: &Namespace,
        id: Option<&Id>,
        after: Option<&(Subject, Change)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>> {
        let mut sql = sql!("SELECT ns,id,", CHANGE, " FROM likes FORCE INDEX (PRIMARY) WHERE ", &is_in(ns, id));
        if let Some((subject, Change { user, .. })) = after {
            let lane = self.lanes.of_user(user);
            sql.push(" AND ").push(&if id.is_some() {
                after_member(lane, user)
            } else {
                after_row(subject, lane, user)
            });
        }
        sql.push(if id.is_some() { " ORDER BY " } else { " ORDER BY id," })
            .push("lane,visitor,user LIMIT ")
            .push(limit);
        self.pool.query(Purpose::Background, &sql, read_row).await
    }

    async fn count_likes(&self, Selection { ns, id, made_us, visitors_only }: &Selection) -> StoreResult<u64> {
        let select = sql! {
            "SELECT COUNT(*) FROM likes FORCE INDEX (PRIMARY) WHERE ", &is_in(ns, id.as_ref()), " AND liked=1",
            " AND liked_at>=", made_us.start, " AND liked_at<", made_us.end, " AND visitor>=", *visitors_only,
        };
        self.number(Purpose::Scan, &self.pool.dialect().unlimited(&select)).await
    }

    async fn likes_of(
        &self,
        user: &User,
        ns: Option<&Namespace>,
        before: Option<&(Subject, u64)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>> {
        let mut sql =
            sql!("SELECT ns,id,", CHANGE, " FROM likes FORCE INDEX (by_user) WHERE liked=1 AND ", &self.is_of(user));
        if let Some(ns) = ns {
            sql.push(" AND ns=").push(ns);
        }
        if let Some((Subject { ns, id }, at_us)) = before {
            let earlier = sql!("(liked_at=", *at_us, " AND id<", id, " OR liked_at<", *at_us, ")");
            sql.push(&sql!(" AND (ns=", ns, " AND ", &earlier, " OR ns<", ns, ")"));
        }
        sql.push(if ns.is_some() { " ORDER BY " } else { " ORDER BY ns DESC," }).push("liked_at DESC,id DESC LIMIT ");
        self.pool.query(Purpose::Counts, sql.push(limit), read_row).await
    }

    async fn tombstones_of(
        &self,
        user: &User,
        up_to_version: u64,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>> {
        let select = sql! {
            "SELECT ns,id,", TOMBSTONE, " FROM tombstones FORCE INDEX (by_user) WHERE ", &self.is_of(user),
            " AND version<=", up_to_version, " LIMIT ", limit,
        };
        self.pool.query(Purpose::Background, &select, read_row).await
    }

    async fn tombstones(&self, up_to_version: u64, limit: usize) -> StoreResult<Vec<(Subject, Change)>> {
        let select = sql! {
            "SELECT ns,id,", TOMBSTONE, " FROM tombstones WHERE version<=", up_to_version, " ORDER BY version LIMIT ", limit,
        };
        self.pool.query(Purpose::Background, &select, read_row).await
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
        self.remove(tombstones, false, false).await
    }

    async fn remove(&self, groups: &[SliceChanges], repair: bool, log: bool) -> StoreResult<()> {
        let remove = |part| remove::remove(&self.pool, part, repair, log);
        self.on_each_shard(groups.to_vec(), |group| group.lane, remove).await.map(drop)
    }
}

impl Mysql {
    /// With the lane, Vitess asks one shard.
    fn is_of(&self, user: &User) -> Sql {
        sql!(
            "user=",
            user.name().as_bytes(),
            " AND visitor=",
            user.is_visitor(),
            " AND lane=",
            self.lanes.of_user(user)
        )
    }
}

fn is_in(ns: &Namespace, id: Option<&Id>) -> Sql {
    sql!("ns=", ns, &id.map_or(Sql::default(), |id| sql!(" AND id=", id)))
}

fn read_row(mut row: Row) -> StoreResult<(Subject, Change)> {
    Ok((row.subject()?, read_change(&mut row)?))
}
