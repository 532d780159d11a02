//! Names that have been checked. Ids and users are opaque: they are compared byte by byte and never normalised.

use std::borrow::Borrow;
use std::fmt;

use compact_str::CompactString;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::limits;
use crate::problem::Problem;

/// `[a-z0-9_-]{1,32}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Namespace(CompactString);

impl Namespace {
    /// A malformed name cannot have been declared, so it gets the 404 of any unknown namespace.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
        if (1..=limits::NAMESPACE_BYTES).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(Self(text.into()))
        } else {
            Err(Problem::not_found("a namespace is 1 to 32 of the characters a-z, 0-9, _ and -"))
        }
    }
}

/// The id of a subject or an item within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id(CompactString);

impl Id {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        check_name("id", text, limits::ID_BYTES).map(|()| Self(text.into()))
    }
}

macro_rules! reads_as_text {
    ($($name:ident),*) => {$(
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                Self::parse(&CompactString::deserialize(from)?).map_err(D::Error::custom)
            }
        }
    )*};
}

reads_as_text!(Namespace, Id);

/// What is liked, counted or cached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub ns: Namespace,
    pub id: Id,
}

impl Subject {
    pub fn parse(ns: &str, id: &str) -> Result<Self, Problem> {
        Ok(Self { ns: Namespace::parse(ns)?, id: Id::parse(id)? })
    }
}

/// Starts a visitor's key. No name may hold a control character, so no signed-in user has such a key.
const VISITOR_MARK: char = '\u{1}';

/// A signed-in user or an anonymous visitor. It is serialised as its [key](Self::key).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[doc(hidden)]
pub struct User(CompactString);

impl User {
    pub fn parse(name: &str, visitor: bool) -> Result<Self, Problem> {
        check_name("user", name, limits::USER_BYTES)?;
        let mut key = CompactString::default();
        if visitor {
            key.push(VISITOR_MARK);
        }
        key.push_str(name);
        Ok(Self(key))
    }

    pub fn from_key(key: &str) -> Result<Self, Problem> {
        match key.strip_prefix(VISITOR_MARK) {
            Some(name) => Self::parse(name, true),
            None => Self::parse(key, false),
        }
    }

    /// One string that tells users and visitors apart: what is hashed, and the field in Redis.
    pub fn key(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.strip_prefix(VISITOR_MARK).unwrap_or(&self.0)
    }

    pub fn is_visitor(&self) -> bool {
        self.0.starts_with(VISITOR_MARK)
    }
}

impl<'de> Deserialize<'de> for User {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_key(&CompactString::deserialize(from)?).map_err(D::Error::custom)
    }
}

/// `[a-z0-9_]{1,16}`
#[doc(hidden)]
pub fn is_reaction(name: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    (1..=limits::REACTION_BYTES).contains(&name.len()) && name.bytes().all(allowed)
}

fn check_name(what: &str, text: &str, max_bytes: usize) -> Result<(), Problem> {
    let fault = if text.is_empty() {
        "is empty".to_owned()
    } else if text.len() > max_bytes {
        format!("has {} bytes, and the limit is {max_bytes}", text.len())
    } else if text.chars().any(char::is_control) {
        "holds a control character".to_owned()
    } else if text == "." || text == ".." {
        format!("may not be \"{text}\"")
    } else {
        return Ok(());
    };
    Err(Problem::bad_request(format!("the {what} {fault}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_bad_name_is_refused_with_its_cause() {
        let cause = |text: &str| Id::parse(text).unwrap_err().detail;
        assert_eq!(cause(""), "the id is empty");
        assert_eq!(cause(&"é".repeat(257)), "the id has 514 bytes, and the limit is 512");
        assert_eq!(cause("a\0b"), "the id holds a control character");
        assert_eq!(cause("a\u{85}"), "the id holds a control character");
        assert_eq!(cause(".."), "the id may not be \"..\"");
        assert_eq!(User::parse(&"u".repeat(129), true).unwrap_err().status, 400);
        assert_eq!(Namespace::parse("Posts").unwrap_err().status, 404);
    }

    #[test]
    fn ids_are_kept_as_given() {
        for text in ["A", "a", "a ", "á", "/blog/文章", "...", &"x".repeat(512)] {
            assert_eq!(Id::parse(text).unwrap().as_str(), text);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_visitor_never_collides_with_a_user(name in "\\PC{3,20}") {
            let visitor = User::parse(&name, true).unwrap();
            prop_assert!(User::parse(visitor.key(), false).is_err());
            prop_assert_ne!(&visitor, &User::parse(&name, false).unwrap());
            prop_assert_eq!(visitor.name(), name);
            prop_assert_eq!(User::from_key(visitor.key()).unwrap(), visitor);
        }
    }
}
