//! Likes in MySQL.

mod merge;
mod read;

pub use merge::{Locked, Merging, merge};
pub use read::{StoredCounts, counts, page, registers, small_lanes};

use seawall_shared::ids::{Subject, User};
use seawall_shared::keys::Lane;
use seawall_shared::register::Register;

use super::{Change, LaneChanges};
use crate::stores::StoreResult;
use crate::stores::mysql::{Row, Sql, sql};

/// `ns=… AND id=… AND lane=…`
pub fn is_lane(subject: &Subject, lane: Lane) -> Sql {
    let mut sql = Sql::default();
    sql.is_subject(subject).push(" AND lane=").push(lane);
    sql
}

/// A condition that matches the rows of `likes` for these changes' users. There must be at least one.
pub fn is_member<'a>(groups: impl IntoIterator<Item = &'a LaneChanges>) -> Sql {
    let users_of = |group: &'a LaneChanges, visitor: bool| {
        let users = group.changes.iter().map(|change| &change.user).filter(move |user| user.is_visitor() == visitor);
        users.clone().next().map(|_| (group, visitor, users))
    };
    let parts = groups.into_iter().flat_map(|group| [false, true].map(|visitor| users_of(group, visitor))).flatten();
    let mut sql = Sql::default();
    sql.list(" OR ", parts, |sql, (group, visitor, users)| {
        sql.push(&sql!(&is_lane(&group.subject, group.lane), " AND visitor=", visitor, " AND user IN "));
        sql.tuple(users.map(|user: &User| user.name().as_bytes()))
    });
    sql
}

/// The columns `visitor,user,version,liked,liked_at`.
fn read_change(row: &mut Row) -> StoreResult<Change> {
    let (user, version) = (row.user()?, row.take()?);
    Ok(Change { user, register: Register::new(row.take()?, version), at_us: row.take()? })
}
