//! Reactions by name. A register holds only a reaction's *slot*, which is given to its name once and for all.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use seawall_shared::bodies::{Count, Own, Reaction};
use seawall_shared::ids::Namespace;
use seawall_shared::problem::Problem;
use seawall_shared::register::Value;

use super::Tally;
use crate::support::hash::HashMap;

/// What a config says of one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// With their weights. The first is the default.
    pub reactions: Vec<(String, i64)>,
    pub max_amount: u8,
}

pub type Declarations = BTreeMap<Namespace, Declared>;

/// One namespace's. The default is that of a plain namespace.
#[derive(Clone, Default)]
pub struct Reactions(Option<Arc<Offered>>);

struct Offered {
    /// By slot, with those that are no longer declared.
    names: Vec<String>,
    /// The slot and the weight of each that is.
    declared: Vec<(u8, i64)>,
    max_amount: u8,
}

impl Reactions {
    /// `None` if a declared name has no slot yet.
    pub fn new(names: &[String], declared: &Declared) -> Option<Self> {
        let slot = |(name, weight): &(String, i64)| Some((names.iter().position(|it| it == name)? as u8, *weight));
        let (max_amount, declared) = (declared.max_amount, declared.reactions.iter().map(slot).collect::<Option<_>>()?);
        Some(Self(Some(Arc::new(Offered { names: names.to_vec(), declared, max_amount }))))
    }

    pub fn are_declared(&self) -> bool {
        self.0.is_some()
    }

    /// By slot. One that is not declared has 0.
    pub fn weights(&self) -> Vec<i64> {
        let Some(offered) = &self.0 else { return Vec::new() };
        let mut weights = vec![0; offered.declared.iter().map(|(slot, _)| usize::from(*slot) + 1).max().unwrap_or(0)];
        offered.declared.iter().for_each(|(slot, weight)| weights[usize::from(*slot)] = *weight);
        weights
    }

    pub fn value(&self, reaction: Option<&str>, amount: Option<u8>) -> Result<Value, Problem> {
        let (amount, most) = (amount.unwrap_or(1), self.0.as_ref().map_or(1, |offered| offered.max_amount));
        if !(1..=most).contains(&amount) {
            return Err(Problem::bad_request(format!("the amount is {amount}, and must be from 1 to {most} here")));
        }
        let Some(offered) = &self.0 else {
            return reaction.map_or(Ok(Value::PLAIN), |_| Err(Problem::bad_request("this namespace has no reactions")));
        };
        let found = offered.each().find(|(_, name, _)| reaction.is_none_or(|wanted| wanted == *name));
        found.map(|(slot, ..)| Value::new(slot, amount)).ok_or_else(|| {
            let names = Vec::from_iter(offered.each().map(|(_, name, _)| name));
            Problem::bad_request(format!("the reaction must be one of {}", names.join(", ")))
        })
    }

    /// `None` in a plain namespace. It fails for a slot that another origin has made within the last moment.
    pub fn name(&self, value: Value) -> Result<Option<Reaction>, Problem> {
        let named = |offered: &Arc<Offered>| {
            let name = offered.names.get(usize::from(value.reaction())).ok_or_else(unknown)?;
            Ok(Reaction { reaction: name.clone(), amount: value.amount() })
        };
        self.0.as_ref().map(named).transpose()
    }

    pub fn own(&self, said: Option<Value>) -> Result<Own, Problem> {
        match self.are_declared() {
            true => Ok(Own::Reacted { mine: said.map(|value| self.name(value)).transpose()?.flatten() }),
            false => Ok(Own::Plain(said.is_some())),
        }
    }

    pub fn count(&self, tally: &Tally) -> Count {
        let Some(offered) = &self.0 else { return Count { count: tally.count(), ..Count::default() } };
        let amounts = offered.each().map(|(slot, name, _)| (name.to_owned(), tally.amount(slot.into())));
        Count { count: tally.count(), reactions: Some(amounts.collect()), score: Some(tally.score(&self.weights())) }
    }
}

impl Offered {
    fn each(&self) -> impl Iterator<Item = (u8, &str, i64)> {
        self.declared.iter().map(|&(slot, weight)| (slot, self.names[usize::from(slot)].as_str(), weight))
    }
}

/// Every namespace's reactions. Every clone sees a replacement.
#[derive(Clone, Default)]
pub struct Vocabulary(Arc<ArcSwap<HashMap<Namespace, Option<Reactions>>>>);

impl Vocabulary {
    pub fn of(&self, ns: &Namespace) -> Result<Reactions, Problem> {
        self.0.load().get(ns).map_or(Ok(Reactions::default()), |reactions| reactions.clone().ok_or_else(unknown))
    }

    pub fn is_empty(&self) -> bool {
        self.0.load().is_empty()
    }

    /// A namespace whose slots are not known yet has `None`.
    pub fn replace(&self, namespaces: HashMap<Namespace, Option<Reactions>>) {
        self.0.store(Arc::new(namespaces));
    }
}

fn unknown() -> Problem {
    Problem::unavailable("this origin has yet to read the namespace's reactions from the database")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_outlast_the_order_of_the_list_and_a_place_in_it() {
        let declared = Declared { reactions: vec![("down".into(), -2), ("up".into(), 1)], max_amount: 5 };
        let reactions = Reactions::new(&["up", "gone", "down"].map(String::from), &declared).unwrap();
        assert_eq!(reactions.value(None, None), Ok(Value::new(2, 1)));
        assert_eq!(reactions.value(Some("up"), Some(5)), Ok(Value::new(0, 5)));
        for (reaction, amount) in [(Some("gone"), None), (None, Some(0)), (None, Some(6))] {
            assert_eq!(reactions.value(reaction, amount).unwrap_err().status, 400);
        }
        let mut tally = Tally::of(10);
        [Value::new(1, 4), Value::new(2, 3)].into_iter().for_each(|value| tally.add_likes(value, 1));
        let count = serde_json::to_string(&reactions.count(&tally)).unwrap();
        assert_eq!(count, r#"{"count":12,"reactions":{"down":3,"up":10},"score":4}"#);
        assert!(Reactions::new(&["up".into()], &declared).is_none());
    }
}
