//! Lists of likes, from the Ledger's indexes. A cursor names the last row that was given, so a page never repeats or
//! skips a like because others came or went.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use seawall_shared::register::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::facts::Facts;
use crate::ledger::{LikeRow, LikeTable};
use crate::model::{Change, format};
use crate::support::{Reported, clock};

pub struct PageRequest {
    pub limit: usize,
    pub cursor: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Like {
    /// Only in a list over all namespaces
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schema(value_type = Option<String>))]
    ns: Option<Namespace>,
    #[cfg_attr(test, schema(value_type = String))]
    id: Id,
    #[serde(flatten)]
    made: Made,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Liker {
    user: String,
    visitor: bool,
    #[serde(flatten)]
    made: Made,
}

/// The last two are only in a namespace with reactions
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
#[cfg_attr(test, schema(as = LikeMade))]
struct Made {
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    reaction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<u8>,
}

type Page<T> = Result<(Vec<T>, Option<String>), Problem>;

pub struct Lists<'a> {
    pub ledger: &'a dyn LikeTable,
    pub facts: &'a Facts,
}

impl Lists<'_> {
    /// Newest first.
    pub async fn likes_in(&self, user: &User, ns: &Namespace, page: &PageRequest) -> Page<Like> {
        let before = page.after::<(u64, Id)>()?.map(|(at_us, id)| (Subject { ns: ns.clone(), id }, at_us));
        let rows =
            self.ledger.likes_of(user, Some(ns), before.as_ref(), page.limit + 1).await.reported("listing likes")?;
        let entry = |(Subject { id, .. }, like): (_, Change)| {
            Ok((
                (like.at_us, id.clone()),
                Like { ns: None, id, made: self.made(ns, like.at_us, like.register.value())? },
            ))
        };
        page.cut(rows.into_iter().map(entry))
    }

    /// By namespace, and in each newest first.
    pub async fn likes_of(&self, user: &User, page: &PageRequest) -> Page<Like> {
        let rows =
            self.ledger.likes_of(user, None, page.after()?.as_ref(), page.limit + 1).await.reported("listing likes")?;
        let entry = |(subject, like): (Subject, Change)| {
            let made = self.made(&subject.ns, like.at_us, like.register.value())?;
            Ok(((subject.clone(), like.at_us), Like { ns: Some(subject.ns), id: subject.id, made }))
        };
        page.cut(rows.into_iter().map(entry))
    }

    /// In the order of the table's key, which means nothing but is stable.
    pub async fn likers_of(&self, subject: &Subject, page: &PageRequest) -> Page<Liker> {
        let subject = self.facts.aliases().resolve(subject).clone();
        let row = |(lane, user)| LikeRow { subject: subject.clone(), lane, user, at_us: 0, value: Value::PLAIN };
        let after = page.after::<(Lane, User)>()?.map(row);
        let rows = self.ledger.likes(Some(&subject), after.as_ref(), page.limit + 1).await.reported("listing likes")?;
        let entry = |LikeRow { lane, user, at_us, value, .. }| {
            let (name, made) = (user.name().to_owned(), self.made(&subject.ns, at_us, value)?);
            Ok(((lane, user.clone()), Liker { user: name, visitor: user.is_visitor(), made }))
        };
        page.cut(rows.into_iter().map(entry))
    }

    fn made(&self, ns: &Namespace, at_us: u64, value: Value) -> Result<Made, Problem> {
        let (reaction, amount) = self.facts.vocabulary.of(ns)?.name(value)?.map(|it| (it.reaction, it.amount)).unzip();
        Ok(Made { at: clock::timestamp(at_us), reaction, amount })
    }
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
    fn cut<Key: Serialize, T>(&self, rows: impl Iterator<Item = Result<(Key, T), Problem>>) -> Page<T> {
        let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
        let has_more = rows.len() > self.limit;
        rows.truncate(self.limit);
        let next = rows.last().filter(|_| has_more).map(|(key, _)| URL_SAFE_NO_PAD.encode(format::encode(key)));
        Ok((rows.into_iter().map(|(_, entry)| entry).collect(), next))
    }
}
