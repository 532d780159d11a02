//! A like or an unlike as JSON. Other services read this form, so fields are only ever added.

use std::borrow::Cow;

use seawall_shared::bodies::Reaction;
use seawall_shared::ids::{Subject, User, is_reaction};
use seawall_shared::limits::MOST_AMOUNT;
use seawall_shared::register::Register;
use serde::{Deserialize, Serialize};

use crate::events;
use crate::model::Change;
use crate::support::clock;

const FORMAT_VERSION: u64 = 1;
/// Above this, a stamp is not exact in Lua, nor a version in JavaScript.
const HIGHEST_VERSION: u64 = (1 << 52) - 1;

#[derive(Serialize, Deserialize)]
struct Event<'a> {
    v: u64,
    #[serde(borrow)]
    ns: Cow<'a, str>,
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    user: Cow<'a, str>,
    visitor: bool,
    liked: bool,
    version: u64,
    at: jiff::Timestamp,
    /// This and the next are only on a like in a namespace with reactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    reaction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<u8>,
}

/// The one field that every version of the form has.
#[derive(Deserialize)]
struct Envelope {
    v: u64,
}

/// The same for all the events of one register, and for no other.
pub fn key(subject: &Subject, user: &User) -> Vec<u8> {
    json(&(&subject.ns, &subject.id, user.name(), user.is_visitor()))
}

pub fn encode(subject: &Subject, Change { user, register, at_us }: &Change, reaction: Option<Reaction>) -> Vec<u8> {
    let (reaction, amount) = reaction.map(|it| (it.reaction, it.amount)).unzip();
    json(&Event {
        v: FORMAT_VERSION,
        ns: subject.ns.as_str().into(),
        id: subject.id.as_str().into(),
        user: user.name().into(),
        visitor: user.is_visitor(),
        liked: register.liked(),
        version: register.version(),
        at: clock::timestamp(*at_us),
        reaction,
        amount,
    })
}

/// The error is the cause that goes with the dead letter.
pub fn decode(bytes: &[u8]) -> Result<events::Event, String> {
    let unreadable = |error: serde_json::Error| format!("not an event: {error}");
    let Envelope { v } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if v != FORMAT_VERSION {
        return Err(format!("v is {v}, and this release reads {FORMAT_VERSION}"));
    }
    let event: Event<'_> = serde_json::from_slice(bytes).map_err(unreadable)?;
    if !(1..=HIGHEST_VERSION).contains(&event.version) {
        return Err(format!("the version must be from 1 to {HIGHEST_VERSION}"));
    }
    let subject = Subject::parse(&event.ns, &event.id).map_err(|problem| problem.detail.to_string())?;
    let change = Change {
        user: User::parse(&event.user, event.visitor).map_err(|problem| problem.detail.to_string())?,
        register: Register::new(event.liked, event.version),
        at_us: u64::try_from(event.at.as_microsecond()).map_err(|_| "at is before 1970")?,
    };
    match (event.reaction, event.amount.unwrap_or(1)) {
        (None, 1) => Ok((subject, change, None)),
        (Some(reaction), amount @ 1..=MOST_AMOUNT) if is_reaction(&reaction) => {
            Ok((subject, change, Some(Reaction { reaction, amount })))
        }
        _ => Err(format!("an amount must be from 1 to {MOST_AMOUNT}, and go with a reaction's name")),
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    // Writing strings and numbers to a vector cannot fail.
    serde_json::to_vec(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PINNED: &str = concat!(
        r#"{"v":1,"ns":"posts","id":"42","user":"alice","visitor":false,"liked":true,"#,
        r#""version":1798000000000001,"at":"2026-12-23T04:26:40.000001Z"}"#,
    );

    #[test]
    fn the_form_is_pinned() {
        let (subject, version) = (Subject::parse("posts", "42").unwrap(), 1_798_000_000_000_001);
        let user = User::parse("alice", false).unwrap();
        assert_eq!(key(&subject, &user), br#"["posts","42","alice",false]"#);
        let change = Change { user, register: Register::new(true, version), at_us: version };
        assert_eq!(str::from_utf8(&encode(&subject, &change, None)), Ok(PINNED));
        let clap = Some(Reaction { reaction: "clap".into(), amount: 7 });
        let clapped = PINNED.replace('}', r#","reaction":"clap","amount":7}"#);
        assert_eq!(encode(&subject, &change, clap.clone()), clapped.as_bytes());
        assert_eq!(decode(clapped.as_bytes()), Ok((subject.clone(), change.clone(), clap)));
        assert_eq!(decode(PINNED.replace('{', r#"{"added_later":[],"#).as_bytes()), Ok((subject, change, None)));
    }

    #[test]
    fn a_malformed_event_is_refused_with_its_cause() {
        for (from, to, cause) in [
            ("{", "<", "not an event: expected value"),
            (r#""v":1,"ns""#, r#""v":2,"space""#, "v is 2, and this release reads 1"),
            (r#""liked":true,"#, "", "not an event: missing field `liked`"),
            ("1798000000000001", "0", "the version must be from 1"),
            ("1798000000000001", "4503599627370496", "the version must be from 1"),
            ("posts", "Posts", "a namespace is"),
            ("alice", r"\u0001alice", "the user holds a control character"),
            ("}", r#","amount":2}"#, "an amount must be"),
            ("2026", "1969", "at is before 1970"),
        ] {
            let refusal = decode(PINNED.replace(from, to).as_bytes()).unwrap_err();
            assert!(refusal.starts_with(cause), "{refusal}");
        }
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn any_change_comes_back_as_it_was(
            name in "[\"\\\\]\\PC{1,20}",
            visitor: bool,
            liked: bool,
            version in 1..=HIGHEST_VERSION,
            at_us in 0..HIGHEST_VERSION,
        ) {
            let (subject, user) = (Subject::parse("n", &name).unwrap(), User::parse(&name, visitor).unwrap());
            let change = Change { user, register: Register::new(liked, version), at_us };
            prop_assert_eq!(decode(&encode(&subject, &change, None)), Ok((subject, change, None)));
        }
    }
}
