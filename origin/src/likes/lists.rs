//! Lists of likes, from the Ledger's indexes. A cursor names the last row that was given, so a page never repeats or
//! skips a like because others came or went.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ledger::{LikeRow, LikeTable};
use crate::model::format;
use crate::support::{Reported, clock};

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
    ledger: &dyn LikeTable,
    user: &User,
    ns: &Namespace,
    page: &PageRequest,
) -> Result<(Vec<Like>, Option<String>), Problem> {
    let before = page.after::<(u64, Id)>()?.map(|(at_us, id)| (Subject { ns: ns.clone(), id }, at_us));
    let rows = ledger.likes_of(user, Some(ns), before.as_ref(), page.limit + 1).await.reported("listing likes")?;
    let entry = |(Subject { id, .. }, at_us)| ((at_us, id.clone()), Like { id, at: clock::timestamp(at_us) });
    Ok(page.cut(rows.into_iter().map(entry).collect()))
}

/// In the order of the table's key, which means nothing but is stable.
pub async fn likers_of(
    ledger: &dyn LikeTable,
    subject: &Subject,
    page: &PageRequest,
) -> Result<(Vec<Liker>, Option<String>), Problem> {
    let after =
        page.after::<(Lane, User)>()?.map(|(lane, user)| LikeRow { subject: subject.clone(), lane, user, at_us: 0 });
    let rows = ledger.likes(Some(subject), after.as_ref(), page.limit + 1).await.reported("listing likes")?;
    let entry = |LikeRow { lane, user, at_us, .. }| {
        let liker = Liker { user: user.name().to_owned(), visitor: user.is_visitor(), at: clock::timestamp(at_us) };
        ((lane, user), liker)
    };
    Ok(page.cut(rows.into_iter().map(entry).collect()))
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

    /// Takes one row more than the limit, if there is one, and each row with the key that a cursor is made of.
    fn cut<Key: Serialize, T>(&self, mut rows: Vec<(Key, T)>) -> (Vec<T>, Option<String>) {
        let has_more = rows.len() > self.limit;
        rows.truncate(self.limit);
        let next = rows.last().filter(|_| has_more).map(|(key, _)| URL_SAFE_NO_PAD.encode(format::encode(key)));
        (rows.into_iter().map(|(_, entry)| entry).collect(), next)
    }
}
