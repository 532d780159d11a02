//! What the log holds, and a reader's place in it. All of it is a stored format: variants are only ever added, at the end.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use seawall_shared::ids::{Id, Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;
use serde::{Deserialize, Serialize};

use super::{Change, format};

/// One write that won.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Logged {
    /// With the register that it replaced.
    Like(Subject, Change, Option<Register>),
    /// A like that a merge has taken from an alias, having stored it in its new place.
    Moved(Subject, Change),
    Base(Base),
    /// With its version.
    Ruling(Ruling, u64),
}

impl Logged {
    /// A repeated click raises a version, and is no transition.
    pub fn is_transition(&self) -> bool {
        !matches!(self, Self::Like(_, change, previous) if change.register.said() == previous.and_then(Register::said))
    }

    /// `None` for what concerns every namespace.
    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Like(subject, ..) | Self::Moved(subject, _) | Self::Base(Base { subject, .. }) => Some(subject),
            Self::Ruling(Ruling::Alias(subject, _), _) => Some(subject),
            Self::Ruling(Ruling::Ban(..) | Ruling::Erasure(_), _) => None,
        }
    }

    pub fn kind(&self) -> ChangeKind {
        match self {
            Self::Like(..) | Self::Moved(..) => ChangeKind::Like,
            Self::Base(_) => ChangeKind::Base,
            Self::Ruling(Ruling::Alias(..), _) => ChangeKind::Alias,
            Self::Ruling(Ruling::Ban(..), _) => ChangeKind::Ban,
            Self::Ruling(Ruling::Erasure(_), _) => ChangeKind::Erase,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Like,
    Base,
    Alias,
    Ban,
    Erase,
}

/// An imported total. The higher version wins, and on a tie the higher total.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub subject: Subject,
    pub total: u64,
    pub version: u64,
}

/// A fact that an operator has laid down. It names its user, since each deployment hashes them by its own key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ruling {
    /// With the id that it stands for.
    Alias(Subject, Id),
    /// With `false` it is lifted.
    Ban(User, bool),
    Erasure(User),
}

/// How a write came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Via {
    Click,
    /// A click that has been through Kafka.
    Topic,
    Import,
    Adoption,
    Moderation,
    Merge,
    Repair,
}

/// Where and how some writes were made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Made {
    pub via: Via,
    /// `None` for this deployment's own.
    pub abroad: Option<Abroad>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abroad {
    pub region: String,
    pub deployment: u64,
    /// That region committed them no earlier than this.
    pub committed_us: u64,
}

impl Made {
    pub fn here(via: Via) -> Self {
        Self { via, abroad: None }
    }
}

/// Writes that follow each other in one lane's log, and were committed together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    pub made: Made,
    pub committed_us: u64,
    pub writes: Vec<Logged>,
}

/// How far a reader has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub deployment: u64,
    /// It rises whenever the feed is turned on or off, so no cursor spans a time in which nothing was logged.
    pub era: u64,
    /// The lane that is read first. It goes round, so that none is left behind.
    pub turn: Lane,
    /// For each lane, how many of its writes have been passed.
    pub passed: Vec<u64>,
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&URL_SAFE_NO_PAD.encode(format::encode(self)))
    }
}

impl FromStr for Cursor {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let cursor = URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| format::decode(&bytes).ok());
        cursor.ok_or(Problem::bad_request("the cursor is not one that the feed has given out"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_are_pinned() {
        let (subject, user) = (Subject::parse("n", "a").unwrap(), User::parse("u", false).unwrap());
        let change = Change { user: user.clone(), register: Register::new(true, 3), at_us: 4 };
        let writes = vec![
            Logged::Like(subject.clone(), change.clone(), Some(Register::new(false, 2))),
            Logged::Moved(subject.clone(), change),
            Logged::Base(Base { subject: subject.clone(), total: 7, version: 8 }),
            Logged::Ruling(Ruling::Alias(subject, Id::parse("b").unwrap()), 9),
            Logged::Ruling(Ruling::Ban(user.clone(), true), 9),
            Logged::Ruling(Ruling::Erasure(user), 9),
        ];
        let made =
            Made { via: Via::Repair, abroad: Some(Abroad { region: "eu".into(), deployment: 1, committed_us: 2 }) };
        let bytes: [&[u8]; 4] = [
            b"\x01\x06\x01\x02eu\x01\x02\x06",
            b"\0\x01n\x01a\x01u\x06\x04\x01\x05\x01\x01n\x01a\x01u\x06\x04",
            b"\x02\x01n\x01a\x07\x08\x03\0\x01n\x01a\x01b\x09",
            b"\x03\x01\x01u\x01\x09\x03\x02\x01u\x09",
        ];
        assert_eq!(format::encode(&(made, writes)), bytes.concat());

        let cursor = Cursor { deployment: 5, era: 1, turn: 1, passed: vec![0, 300] };
        assert_eq!((cursor.to_string(), "AQUBAQIArAI".parse()), ("AQUBAQIArAI".into(), Ok(cursor)));
        assert_eq!("AQUBAQIArA".parse::<Cursor>().unwrap_err().status, 400);
    }
}
