use foldhash::HashMap;
use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::{Keyspace, Lane};
use seawall_shared::register::Register;

use super::{after_subject, after_user, is_lane, read_change, select_members};
use crate::likes::{Change, SubjectLane, group_by_lane};
use crate::stores::StoreResult;
use crate::stores::mysql::{Database, Purpose, Sql, sql};

pub const SUBJECTS_PER_PAGE: usize = 64;

/// The next page of the subjects that meet a condition.
pub async fn subjects(database: &Database, chosen: &Sql, after: Option<&Subject>) -> StoreResult<Vec<Subject>> {
    let mut sql = sql!("SELECT ns,id FROM subjects WHERE ", chosen);
    if let Some(subject) = after {
        sql.push(" AND ").push(&after_subject(subject));
    }
    sql.push(" ORDER BY ns,id LIMIT ").push(SUBJECTS_PER_PAGE);
    database.query(Purpose::Scan, &sql, |mut row| row.subject()).await
}

/// The stored register of each pair.
pub async fn registers(
    database: &Database,
    purpose: Purpose,
    keys: &Keyspace,
    pairs: &[(Subject, User)],
) -> StoreResult<Vec<Option<Register>>> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let sought = |user: &User| Change { user: user.clone(), register: Register::from_stamp(0), at_us: 0 };
    let (groups, _) =
        group_by_lane(pairs.iter().map(|(subject, user)| (subject, keys.lane_of_user(user), sought(user))));
    let mut sql = Sql::default();
    select_members(&mut sql, "ns,id,visitor,user,version,liked,liked_at", &groups);
    let rows = database.query(purpose, &sql, |mut row| {
        let (subject, change) = (row.subject()?, read_change(&mut row)?);
        Ok(((subject, change.user), change.register))
    });
    let stored: HashMap<_, _> = rows.await?.into_iter().collect();
    Ok(pairs.iter().map(|pair| stored.get(pair).copied()).collect())
}

#[derive(Default)]
pub struct LaneSize {
    pub members: u64,
    /// Empty unless the lane is small.
    pub rows: Vec<Change>,
}

/// In one round trip: how large each lane is, and all the rows of those with at most `most` members.
pub async fn small_lanes(
    database: &Database,
    purpose: Purpose,
    lanes: &[&SubjectLane],
    most: u64,
) -> StoreResult<HashMap<SubjectLane, LaneSize>> {
    let columns = "c.ns,c.id,c.lane,c.members,visitor,user,version,liked,liked_at";
    // A NULL in the key keeps MySQL from reading a large lane's rows at all.
    let rows = sql! {
        " LEFT JOIN likes l FORCE INDEX (PRIMARY) ON l.ns=c.ns AND l.id=c.id",
        " AND l.lane=IF(c.members<=", most, ",c.lane,NULL)",
    };
    let keys: Vec<_> = lanes.iter().map(|(subject, lane)| sql!(subject, ",", *lane)).collect();
    let mut sql = Sql::default();
    sql.select_by_key(columns, ("like_counts c", "ns,id,lane"), &keys, &rows);
    let mut sizes = HashMap::<SubjectLane, LaneSize>::default();
    let read = database.query(purpose, &sql, |mut row| {
        let size = sizes.entry((row.subject()?, row.take()?)).or_default();
        size.members = row.count()?;
        if !row.is_null_next() {
            size.rows.push(read_change(&mut row)?);
        }
        Ok(())
    });
    read.await?;
    Ok(sizes)
}

/// A lane's rows in key order, tombstones included.
pub async fn page(
    database: &Database,
    subject: &Subject,
    lane: Lane,
    after: Option<&User>,
    limit: usize,
) -> StoreResult<Vec<Change>> {
    let mut sql = sql! {
        "SELECT visitor,user,version,liked,liked_at FROM likes FORCE INDEX (PRIMARY) WHERE ", &is_lane(subject, lane),
    };
    if let Some(user) = after {
        sql.push(" AND ").push(&after_user(user));
    }
    sql.push(" ORDER BY visitor,user LIMIT ").push(limit);
    database.query(Purpose::Background, &sql, |mut row| read_change(&mut row)).await
}

#[derive(Clone, Debug, Default)]
pub struct StoredCounts {
    pub base: u64,
    /// Only the lanes that have a row.
    pub lanes: Vec<(Lane, u64)>,
}

/// A subject that nobody has liked is left out.
pub async fn counts(database: &Database, subjects: &[&Subject]) -> StoreResult<HashMap<Subject, StoredCounts>> {
    let keys: Vec<_> = subjects.iter().map(|subject| sql!(*subject)).collect();
    let mut sql = Sql::default();
    sql.select_by_key("ns,id,lane,likes", ("like_counts", "ns,id"), &keys, "");
    sql.select_by_key("ns,id,NULL,base", ("subjects", "ns,id"), &keys, "");
    let mut counts = HashMap::<Subject, StoredCounts>::default();
    let read = database.query(Purpose::Counts, &sql, |mut row| {
        let stored = counts.entry(row.subject()?).or_default();
        match row.take()? {
            Some(lane) => stored.lanes.push((lane, row.count()?)),
            None => stored.base = row.count()?,
        }
        Ok(())
    });
    read.await?;
    Ok(counts)
}
