//! The bodies of public replies, which both tiers write alike. What concerns reactions is left out in a namespace that
//! has none, and `null` stands for what an outage hides.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::ids::Id;

/// Each declared reaction's summed amounts.
pub type Amounts = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reactions: Option<Amounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<i64>,
}

/// What a like or an unlike did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub liked: bool,
    pub changed: Option<bool>,
    pub count: Option<u64>,
    #[serde(flatten)]
    pub reacted: Option<Box<Reacted>>,
}

/// The first two are `None` for an unlike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reacted {
    /// This must be present, if only as `null`, which tells these fields from their absence.
    #[serde(deserialize_with = "Option::deserialize")]
    pub reaction: Option<String>,
    pub amount: Option<u8>,
    pub reactions: Option<Amounts>,
    pub score: Option<i64>,
}

impl Outcome {
    pub fn counted(&self) -> Option<Count> {
        let (reactions, score) = self.reacted.as_ref().map_or((None, None), |it| (it.reactions.clone(), it.score));
        Some(Count { count: self.count?, reactions, score })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reaction {
    pub reaction: String,
    pub amount: u8,
}

/// One user's like of one subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Own {
    Plain(bool),
    Reacted { mine: Option<Reaction> },
}

impl Own {
    pub fn is_liked(&self) -> bool {
        matches!(self, Self::Plain(true) | Self::Reacted { mine: Some(_) })
    }
}

/// Serialises as an object from each id to its value.
pub struct ById<'a, V>(pub Vec<(&'a Id, V)>);

impl<V: Serialize> Serialize for ById<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(id, value)| (id, value)))
    }
}

impl<'a, T> ById<'a, Option<T>> {
    fn each<V>(&self, part: impl Fn(&T) -> Option<V>) -> ById<'a, Option<V>> {
        ById(self.0.iter().map(|(id, value)| (*id, value.as_ref().and_then(&part))).collect())
    }
}

#[derive(Serialize)]
pub struct Counts<'a> {
    counts: ById<'a, Option<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reactions: Option<ById<'a, Option<Amounts>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scores: Option<ById<'a, Option<i64>>>,
}

impl<'a> Counts<'a> {
    pub fn new(counts: &ById<'a, Option<Count>>, has_reactions: bool) -> Self {
        Self {
            counts: counts.each(|it| Some(it.count)),
            reactions: has_reactions.then(|| counts.each(|it| it.reactions.clone())),
            scores: has_reactions.then(|| counts.each(|it| it.score)),
        }
    }
}

#[derive(Serialize)]
pub struct Liked<'a> {
    liked: ById<'a, Option<bool>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mine: Option<ById<'a, Option<Reaction>>>,
}

impl<'a> Liked<'a> {
    pub fn new(likes: &ById<'a, Option<Own>>, has_reactions: bool) -> Self {
        let reaction = |own: &Own| if let Own::Reacted { mine } = own { mine.clone() } else { None };
        Self { liked: likes.each(|own| Some(own.is_liked())), mine: has_reactions.then(|| likes.each(reaction)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_passes_through_the_edge_unchanged() {
        for text in [
            r#"{"liked":true,"changed":null,"count":2}"#,
            r#"{"liked":true,"changed":true,"count":1,"reaction":"up","amount":1,"reactions":{"up":1},"score":1}"#,
            r#"{"liked":false,"changed":null,"count":null,"reaction":null,"amount":null,"reactions":null,"score":null}"#,
        ] {
            assert_eq!(serde_json::to_string(&serde_json::from_str::<Outcome>(text).unwrap()).unwrap(), text);
        }
    }
}
