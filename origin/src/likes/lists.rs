//! Lists of likes, from MySQL's indexes. A cursor names the last row that was given, so a page never repeats or
//! skips a like because others came or went.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::keys::Lane;
use seawall_shared::problem::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tables::{after_member, is_liked_by};
use crate::stores::mysql::{Database, Purpose, Row, Sql, sql};
use crate::stores::{Reported, StoreResult, format};
use crate::support::clock;

pub struct PageRequest {
    pub limit: usize,
    pub cursor: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Like {
    #[cfg_attr(test, schema(value_type = String))]
    id: Id,
    at: Timestamp,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Liker {
    user: String,
    visitor: bool,
    at: Timestamp,
}

/// Newest first.
pub async fn likes_of(
    database: &Database,
    user: &User,
    ns: &Namespace,
    page: &PageRequest,
) -> Result<(Vec<Like>, Option<String>), Problem> {
    let mut sql =
        sql!("SELECT liked_at,id FROM likes FORCE INDEX (by_user) WHERE ", &is_liked_by(user), " AND ns=", ns);
    if let Some((at_us, id)) = page.after::<(u64, Id)>()? {
        sql.push(&sql!(" AND (liked_at=", at_us, " AND id<", &id, " OR liked_at<", at_us, ")"));
    }
    sql.push(" ORDER BY liked_at DESC,id DESC");
    let read = |mut row: Row| {
        let (at_us, id) = (row.take::<u64>()?, row.id()?);
        Ok(((at_us, id.clone()), Like { id, at: clock::timestamp(at_us) }))
    };
    page.fetch(database, sql, read).await
}

/// In the order of the table's key, which means nothing but is stable.
pub async fn likers_of(
    database: &Database,
    subject: &Subject,
    page: &PageRequest,
) -> Result<(Vec<Liker>, Option<String>), Problem> {
    let mut sql = sql!("SELECT lane,visitor,user,liked_at FROM likes FORCE INDEX (PRIMARY) WHERE liked=1 AND ");
    sql.is_subject(subject);
    if let Some((lane, user)) = page.after::<(Lane, User)>()? {
        sql.push(" AND ").push(&after_member(lane, &user));
    }
    sql.push(" ORDER BY lane,visitor,user");
    let read = |mut row: Row| {
        let (lane, user) = (row.take::<Lane>()?, row.user()?);
        let liker =
            Liker { user: user.name().to_owned(), visitor: user.is_visitor(), at: clock::timestamp(row.take()?) };
        Ok(((lane, user), liker))
    };
    page.fetch(database, sql, read).await
}

impl PageRequest {
    fn after<Key: DeserializeOwned>(&self) -> Result<Option<Key>, Problem> {
        let read = |cursor: &String| format::decode(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
        let key = self
            .cursor
            .as_ref()
            .map(|cursor| read(cursor).ok_or(Problem::bad_request("the cursor is not one that this list gave")));
        key.transpose()
    }

    async fn fetch<Key: Serialize, T>(
        &self,
        database: &Database,
        mut sql: Sql,
        read: impl FnMut(Row) -> StoreResult<(Key, T)>,
    ) -> Result<(Vec<T>, Option<String>), Problem> {
        let mut rows = database
            .query(Purpose::Counts, sql.push(" LIMIT ").push(self.limit + 1), read)
            .await
            .reported("listing likes")?;
        let has_more = rows.len() > self.limit;
        rows.truncate(self.limit);
        let next = rows.last().filter(|_| has_more).map(|(key, _)| URL_SAFE_NO_PAD.encode(format::encode(key)));
        Ok((rows.into_iter().map(|(_, entry)| entry).collect(), next))
    }
}
