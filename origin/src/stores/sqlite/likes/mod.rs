//! The tables `likes` and `tombstones`.

mod merge;

use async_trait::async_trait;
use rusqlite::Connection;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::Register;

use super::Sqlite;
use super::client::{Row, Sql, sql};
use crate::ledger::{LikeRow, LikeTable, Merged, Merging, Purpose, SliceRows};
use crate::model::{Change, Selection, Slice, SliceChanges};
use crate::support::StoreResult;
use crate::support::hash::{HashMap, HashSet};

/// A user's rows lie together in an index, and reading this many costs far less than finding one row of a subject.
const ROWS_PER_LOOK_UP: usize = 8;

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
            let mut registers = Vec::with_capacity(pairs.len());
            for page in pairs.chunk_by(|a, b| a.1 == b.1) {
                let clicked = clicked_by_viewer(connection, page)?;
                for (subject, user) in page {
                    registers.push(match &clicked {
                        Some(clicked) if !clicked.contains(subject) => None,
                        _ => member(connection, subject, lanes.of_user(user), user)?.map(|(register, _)| register),
                    });
                }
            }
            Ok(registers)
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
            "SELECT ns,id,lane,visitor,user,liked_at,reaction,amount FROM likes WHERE liked AND {}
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
            Ok(LikeRow {
                subject: row.subject()?,
                lane: row.take()?,
                user: row.user()?,
                at_us: row.take()?,
                value: row.value()?,
            })
        };
        self.query(if of.is_some() { Purpose::Counts } else { Purpose::Scan }, vec![select.bind(limit)], read).await
    }

    async fn rows(
        &self,
        ns: &Namespace,
        id: Option<&Id>,
        after: Option<&(Subject, Change)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>> {
        let select = select_rows().with("WHERE ns=? AND {} ORDER BY id,lane,visitor,user LIMIT ?").bind(ns);
        let select = match id {
            Some(id) => select.with("id=? AND (lane,visitor,user)>(?,?,?)").bind(id),
            None => {
                select.with("(id,lane,visitor,user)>(?,?,?,?)").bind(after.map_or("", |(last, _)| last.id.as_str()))
            }
        };
        let select = match after {
            Some((_, Change { user, .. })) => select.bind(self.lanes.of_user(user)).bind(user),
            None => select.bind(0u16).bind(false).bind(""),
        };
        self.query(Purpose::Background, vec![select.bind(limit)], read_row).await
    }

    async fn count_likes(&self, Selection { ns, id, made_us, visitors_only }: &Selection) -> StoreResult<u64> {
        let select = sql! {
            "SELECT COUNT(*) FROM likes WHERE liked AND liked_at>=? AND liked_at<? AND visitor>=? AND ns=? {}",
            made_us.start, made_us.end, *visitors_only, ns,
        };
        let select = match id {
            Some(id) => select.with("AND id=?").bind(id),
            None => select.with(""),
        };
        self.number(Purpose::Scan, select).await
    }

    async fn likes_of(
        &self,
        user: &User,
        ns: Option<&Namespace>,
        before: Option<&(Subject, u64)>,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>> {
        let hers = "INDEXED BY by_user WHERE visitor=? AND user=? AND liked=1 AND {}
            ORDER BY ns DESC,liked_at DESC,id DESC LIMIT ?";
        let (at_us, id) = before.map_or((u64::MAX, ""), |(subject, at_us)| (*at_us, subject.id.as_str()));
        let select = select_rows().with(hers).bind(user);
        let select = match (ns, before) {
            (Some(ns), _) => select.with("ns=? AND (liked_at,id)<(?,?)").bind(ns).bind(at_us).bind(id),
            (None, Some((last, _))) => select.with("(ns,liked_at,id)<(?,?,?)").bind(&last.ns).bind(at_us).bind(id),
            (None, None) => select.with("TRUE"),
        };
        self.query(Purpose::Counts, vec![select.bind(limit)], read_row).await
    }

    async fn tombstones_of(
        &self,
        user: &User,
        up_to_version: u64,
        limit: usize,
    ) -> StoreResult<Vec<(Subject, Change)>> {
        let select = sql! {
            "SELECT ns,id,visitor,user,FALSE,version,NULL,NULL,0 FROM tombstones INDEXED BY tombstones_by_user
             WHERE visitor=? AND user=? AND version<=? LIMIT ?",
            user, up_to_version, limit,
        };
        self.query(Purpose::Background, vec![select], read_row).await
    }

    async fn tombstones(&self, up_to_version: u64, limit: usize) -> StoreResult<Vec<(Subject, Change)>> {
        let select = sql! {
            "SELECT ns,id,visitor,user,FALSE,version,NULL,NULL,0 FROM tombstones WHERE version<=?
             ORDER BY version LIMIT ?",
            up_to_version, limit,
        };
        self.query(Purpose::Background, vec![select], read_row).await
    }

    async fn forget(&self, tombstones: &[SliceChanges]) -> StoreResult<()> {
        let versions = tombstones.iter().flat_map(|group| &group.changes).map(|change| change.register.version());
        let Some(newest) = versions.max() else { return Ok(()) };
        let raise =
            sql!("INSERT INTO settings VALUES ('forgotten',?1) ON CONFLICT DO UPDATE SET value=MAX(value,?1)", newest);
        let groups = tombstones.to_vec();
        let write = move |connection: &Connection| {
            raise.run(connection)?;
            merge::remove(connection, &groups, false, false)
        };
        self.write(Purpose::Background, write).await
    }

    async fn remove(&self, groups: &[SliceChanges], repair: bool, log: bool) -> StoreResult<()> {
        let groups = groups.to_vec();
        self.write(Purpose::Background, move |connection| merge::remove(connection, &groups, repair, log)).await
    }
}

/// For pairs of one viewer, all the subjects that the viewer has a register for. `None` if it is cheaper to look each pair up.
fn clicked_by_viewer(connection: &Connection, pairs: &[(Subject, User)]) -> StoreResult<Option<HashSet<Subject>>> {
    let [(_, viewer), _, _, ..] = pairs else { return Ok(None) };
    let most = pairs.len() * ROWS_PER_LOOK_UP;
    let select = sql! {
        "SELECT ns,id FROM likes INDEXED BY by_user WHERE visitor=?1 AND user=?2 AND liked=1
         UNION ALL SELECT ns,id FROM tombstones WHERE visitor=?1 AND user=?2 LIMIT ?3",
        viewer, most,
    };
    let clicked = select.rows(connection, |row| row.subject())?;
    Ok((clicked.len() < most).then(|| clicked.into_iter().collect()))
}

/// A register, with the time of its like.
fn member(connection: &Connection, subject: &Subject, lane: Lane, user: &User) -> StoreResult<Option<(Register, u64)>> {
    let select = sql! {
        "SELECT liked,version,reaction,amount,liked_at FROM likes WHERE ns=? AND id=? AND lane=? AND visitor=? AND user=?",
        subject, lane, user,
    };
    select.row(connection, |row| Ok((row.register()?, row.take()?)))
}

fn select_rows() -> Sql {
    sql!("SELECT ns,id,visitor,user,liked,version,reaction,amount,liked_at FROM likes {}")
}

fn read_row(row: &mut Row) -> StoreResult<(Subject, Change)> {
    Ok((row.subject()?, row.change()?))
}

fn page((subject, lane): &Slice, after: Option<&User>, limit: usize) -> Sql {
    sql! {
        "SELECT visitor,user,liked,version,reaction,amount,liked_at FROM likes
         WHERE ns=? AND id=? AND lane=? AND (visitor,user)>(?,?) ORDER BY visitor,user LIMIT ?",
        subject, *lane, after.is_some_and(User::is_visitor), after.map_or("", User::name), limit,
    }
}
