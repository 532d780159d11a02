//! The tables `likes` and `tombstones`.

mod merge;

use async_trait::async_trait;
use rusqlite::Connection;
use seawall_shared::ids::{Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::Sqlite;
use super::client::{Row, Sql, sql};
use crate::ledger::{LikeRow, LikeTable, Merged, Merging, Purpose, SliceRows};
use crate::model::{Change, Slice, SliceChanges};
use crate::support::StoreResult;
use crate::support::hash::HashMap;

#[async_trait]
impl LikeTable for Sqlite {
    async fn merge(&self, groups: &[SliceChanges], how: Merging) -> StoreResult<Vec<Merged>> {
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let groups = groups.to_vec();
        self.write(how.purpose, move |connection| merge::merge(connection, &groups, &how)).await
    }

    async fn registers(&self, purpose: Purpose, pairs: &[(Subject, User)]) -> StoreResult<Vec<Option<Register>>> {
        let (pairs, lanes) = (pairs.to_vec(), self.lanes);
        let read = move |connection: &Connection| {
            pairs.iter().map(|(subject, user)| register(connection, subject, lanes.of_user(user), user)).collect()
        };
        self.read(purpose, read).await
    }

    async fn small_slices(
        &self,
        purpose: Purpose,
        slices: &[&Slice],
        most: u64,
    ) -> StoreResult<HashMap<Slice, SliceRows>> {
        let slices: Vec<Slice> = slices.iter().copied().cloned().collect();
        let read = move |connection: &Connection| {
            let mut found = HashMap::default();
            for slice in slices {
                let size = sql!("SELECT members FROM lane_counts WHERE ns=? AND id=? AND lane=?", &slice.0, slice.1);
                let Some(members) = size.row(connection, |row| row.count())? else { continue };
                let rows =
                    (members <= most).then(|| page(&slice, None, usize::MAX).rows(connection, |row| row.change()));
                found.insert(slice, SliceRows { members, rows: rows.transpose()?.unwrap_or_default() });
            }
            Ok(found)
        };
        self.read(purpose, read).await
    }

    async fn page(&self, slice: &Slice, after: Option<&User>, limit: usize) -> StoreResult<Vec<Change>> {
        self.query(Purpose::Background, vec![page(slice, after, limit)], |row| row.change()).await
    }

    async fn likes(&self, of: Option<&Subject>, after: Option<&LikeRow>, limit: usize) -> StoreResult<Vec<LikeRow>> {
        let select = sql! {
            "SELECT ns,id,lane,visitor,user,liked_at FROM likes WHERE liked AND {}
             ORDER BY ns,id,lane,visitor,user LIMIT ?",
        };
        let select = match (of, after) {
            (None, None) => select.with("TRUE"),
            (Some(subject), None) => select.with("ns=? AND id=?").bind(subject),
            (None, Some(LikeRow { subject, lane, user, .. })) => {
                select.with("(ns,id,lane,visitor,user)>(?,?,?,?,?)").bind(subject).bind(*lane).bind(user)
            }
            (Some(subject), Some(LikeRow { lane, user, .. })) => {
                select.with("ns=? AND id=? AND (lane,visitor,user)>(?,?,?)").bind(subject).bind(*lane).bind(user)
            }
        };
        let read = |row: &mut Row| {
            Ok(LikeRow { subject: row.subject()?, lane: row.take()?, user: row.user()?, at_us: row.take()? })
        };
        self.query(if of.is_some() { Purpose::Counts } else { Purpose::Scan }, vec![select.bind(limit)], read).await
    }

    async fn likes_of(
        &self,
        user: &User,
        ns: Option<&Namespace>,
        before: Option<&(Subject, u64)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, u64)>> {
        let select = sql!(
            "SELECT ns,id,liked_at FROM likes INDEXED BY by_user WHERE visitor=? AND user=? AND liked=1 {} LIMIT ?",
            user
        );
        let (at_us, id) = before.map_or((u64::MAX, ""), |(subject, at_us)| (*at_us, subject.id.as_str()));
        let select = match ns {
            Some(ns) => select
                .with("AND ns=? AND (liked_at,id)<(?,?) ORDER BY liked_at DESC,id DESC")
                .bind(ns)
                .bind(at_us)
                .bind(id),
            None => select.with(""),
        };
        self.query(Purpose::Counts, vec![select.bind(limit)], |row| Ok((row.subject()?, row.take()?))).await
    }

    async fn tombstones(&self, up_to_version: u64, limit: usize) -> StoreResult<Vec<(Subject, Change)>> {
        let select = sql! {
            "SELECT ns,id,visitor,user,FALSE,version,NULL,NULL,0 FROM tombstones WHERE version<=?
             ORDER BY version LIMIT ?",
            up_to_version, limit,
        };
        self.query(Purpose::Background, vec![select], |row| Ok((row.subject()?, row.change()?))).await
    }

    async fn forget(&self, tombstones: &[SliceChanges]) -> StoreResult<()> {
        let versions = tombstones.iter().flat_map(|group| &group.changes).map(|change| change.register.version());
        let Some(newest) = versions.max() else { return Ok(()) };
        let raise =
            sql!("INSERT INTO settings VALUES ('forgotten',?1) ON CONFLICT DO UPDATE SET value=MAX(value,?1)", newest);
        let groups = tombstones.to_vec();
        let write = move |connection: &Connection| {
            raise.run(connection)?;
            groups.iter().try_for_each(|group| forget(connection, group))
        };
        self.write(Purpose::Background, write).await
    }
}

fn register(connection: &Connection, subject: &Subject, lane: Lane, user: &User) -> StoreResult<Option<Register>> {
    let select = sql! {
        "SELECT liked,version,reaction,amount FROM likes WHERE ns=? AND id=? AND lane=? AND visitor=? AND user=?",
        subject, lane, user,
    };
    select.row(connection, |row| row.register())
}

fn page((subject, lane): &Slice, after: Option<&User>, limit: usize) -> Sql {
    sql! {
        "SELECT visitor,user,liked,version,reaction,amount,liked_at FROM likes
         WHERE ns=? AND id=? AND lane=? AND (visitor,user)>(?,?) ORDER BY visitor,user LIMIT ?",
        subject, *lane, after.is_some_and(User::is_visitor), after.map_or("", User::name), limit,
    }
}

fn forget(connection: &Connection, SliceChanges { subject, lane, changes }: &SliceChanges) -> StoreResult<()> {
    let mut removed = 0;
    for Change { user, register, .. } in changes {
        let row = sql! {
            "DELETE FROM likes WHERE NOT liked AND version=? AND ns=? AND id=? AND lane=? AND visitor=? AND user=?",
            register.version(), subject, *lane, user,
        };
        let listed = sql! {
            "DELETE FROM tombstones WHERE version=? AND ns=? AND id=? AND visitor=? AND user=?",
            register.version(), subject, user,
        };
        removed += row.run(connection)?;
        listed.run(connection)?;
    }
    let shrink =
        sql!("UPDATE lane_counts SET members=members-? WHERE ns=? AND id=? AND lane=?", removed, subject, *lane);
    shrink.run(connection).map(drop)
}
