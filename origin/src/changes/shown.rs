//! A change as the feed and the webhooks show it. Other programs read this form, so fields are only ever added.

use jiff::Timestamp;
use seawall_shared::ids::{Subject, User};
use seawall_shared::register::{Register, Value};
use serde::Serialize;

use super::feed::Feed;
use crate::facts::{Facts, ReactionNames};
use crate::model::{Base, Change, ChangeKind, Logged, Passage, Ruling, Via};
use crate::support::{StoreResult, clock};

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema), schema(as = Change))]
pub struct ShownChange {
    /// The version of this form
    v: u8,
    kind: ChangeKind,
    #[serde(flatten)]
    #[cfg_attr(test, schema(inline))]
    fields: Fields,
    /// Of two changes to one thing, the one with the higher version stands
    version: u64,
    /// `click`, `import`, `adoption`, `moderation`, `merge` or `repair`
    via: &'static str,
    /// Where it was made; null if that deployment has no `changes.region`
    #[cfg_attr(test, schema(required))]
    region: Option<String>,
    /// When this region stored it
    committed_at: Timestamp,
}

/// Each is there only for the kinds that have it
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    ns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    visitor: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    liked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reaction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    was_liked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    was_reaction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    was_amount: Option<u8>,
    /// When the like was made or taken back
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    /// A base's imported total
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    /// The id that an alias stands for
    #[serde(skip_serializing_if = "Option::is_none")]
    into: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    banned: Option<bool>,
}

impl Fields {
    fn of_subject(self, Subject { ns, id }: &Subject) -> Self {
        Self { ns: Some(ns.to_string()), id: Some(id.to_string()), ..self }
    }

    fn of_user(self, user: &User) -> Self {
        Self { user: Some(user.name().into()), visitor: Some(user.is_visitor()), ..self }
    }

    fn of_like(subject: &Subject, change: &Change, before: Option<Register>, names: &ReactionNames) -> Self {
        let named = |said: Option<Value>| {
            said.and_then(|value| {
                Some((names.get(&subject.ns)?.get(usize::from(value.reaction()))?.clone(), value.amount()))
            })
        };
        let (said, before) = (change.register.said(), before.and_then(Register::said));
        let ((reaction, amount), (was_reaction, was_amount)) = (named(said).unzip(), named(before).unzip());
        let (liked, was_liked, at) =
            (Some(said.is_some()), Some(before.is_some()), Some(clock::timestamp(change.at_us)));
        let fields = Self { liked, reaction, amount, was_liked, was_reaction, was_amount, at, ..Self::default() };
        fields.of_subject(subject).of_user(&change.user)
    }

    /// With its version.
    fn of(write: &Logged, committed_us: u64, names: &ReactionNames) -> (Self, u64) {
        let none = Self::default();
        match write {
            Logged::Like(subject, change, before) => {
                (Self::of_like(subject, change, *before, names), change.register.version())
            }
            Logged::Moved(subject, Change { user, register, .. }) => {
                let unlike = Register::new(false, register.version());
                let change = Change { user: user.clone(), register: unlike, at_us: committed_us };
                (Self::of_like(subject, &change, Some(*register), names), register.version())
            }
            Logged::Base(Base { subject, total, version }) => {
                (Self { count: Some(*total), ..none }.of_subject(subject), *version)
            }
            Logged::Ruling(Ruling::Alias(alias, into), version) => {
                (Self { into: Some(into.to_string()), ..none }.of_subject(alias), *version)
            }
            Logged::Ruling(Ruling::Ban(user, is_banned), version) => {
                (Self { banned: Some(*is_banned), ..none }.of_user(user), *version)
            }
            Logged::Ruling(Ruling::Erasure(user), version) => (none.of_user(user), *version),
        }
    }
}

pub fn is_shown(write: &Logged, kinds: &[ChangeKind]) -> bool {
    kinds.contains(&write.kind()) && write.is_transition()
}

pub async fn show(feed: &Feed, facts: &Facts, passages: &[Passage]) -> StoreResult<Vec<ShownChange>> {
    let (names, mut changes) = (facts.reaction_names(passages).await?, Vec::new());
    for Passage { made, committed_us, writes } in passages {
        let region = made.abroad.as_ref().map(|abroad| &abroad.region).or(feed.config.region.as_ref());
        let via = match made.via {
            Via::Click | Via::Topic => "click",
            Via::Import => "import",
            Via::Adoption => "adoption",
            Via::Moderation => "moderation",
            Via::Merge => "merge",
            Via::Repair => "repair",
        };
        changes.extend(writes.iter().map(|write| {
            let ((fields, version), committed_at) =
                (Fields::of(write, *committed_us, &names), clock::timestamp(*committed_us));
            ShownChange { v: 1, kind: write.kind(), fields, version, via, region: region.cloned(), committed_at }
        }));
    }
    Ok(changes)
}
