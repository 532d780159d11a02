//! Reading ids out of URLs, and writing them in.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::ids::{Id, Namespace, Subject, is_reaction};
use crate::limits;
use crate::problem::Problem;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Refuses a path and query that are too long together.
pub fn check_length(path_and_query: &str) -> Result<(), Problem> {
    if path_and_query.len() > limits::URL_BYTES {
        return Err(Problem::new(414, format!("the URL is longer than {} bytes", limits::URL_BYTES)));
    }
    Ok(())
}

/// Whether a setting looks like an HTTP or HTTPS address.
pub fn is_web_url(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    rest.is_some_and(|rest| !rest.is_empty() && !rest.starts_with('/') && !rest.contains(char::is_whitespace))
}

/// Encodes text as one path segment or query value.
pub fn encode(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, RESERVED).into()
}

/// Decodes one path segment, in which `+` is a plus.
pub fn decode(segment: &str) -> Result<Cow<'_, str>, Problem> {
    let text = percent_decode_str(segment).decode_utf8();
    text.map_err(|_| Problem::bad_request("the URL holds percent-encoded bytes that are not UTF-8"))
}

/// The subject that the two encoded segments of `…/{ns}/{id}` name.
pub fn subject(ns: &str, id: &str) -> Result<Subject, Problem> {
    Ok(Subject { ns: Namespace::parse(ns)?, id: Id::parse(&decode(id)?)? })
}

/// The subject that `…/{ns}?id=a` names. Some proxies refuse an encoded slash in a path, and none in a query.
pub fn queried_subject(ns: &str, query: &str) -> Result<Subject, Problem> {
    let (ns, mut ids) = (Namespace::parse(ns)?, values(query, "id"));
    match (ids.next(), ids.next()) {
        (Some(id), None) => Ok(Subject { ns, id: Id::parse(&id?)? }),
        _ => Err(Problem::bad_request("this route needs exactly one id, as in ?id=a")),
    }
}

/// The `reaction` and the `amount` of a like's query. Whether its namespace has them is for the origin to say.
pub fn reaction(query: &str) -> Result<(Option<String>, Option<u8>), Problem> {
    let only = |name| {
        let mut given = values(query, name);
        match (given.next(), given.next()) {
            (first, None) => first.transpose(),
            _ => Err(Problem::bad_request(format!("a like takes one {name}"))),
        }
    };
    let reaction = only("reaction")?.map(Cow::into_owned);
    if reaction.as_deref().is_some_and(|name| !is_reaction(name)) {
        return Err(Problem::bad_request("a reaction is 1 to 16 of the characters a-z, 0-9 and _"));
    }
    let amount = only("amount")?.map(|text| text.parse()).transpose();
    Ok((reaction, amount.map_err(|_| Problem::bad_request("amount must be a whole number from 1 to max_amount"))?))
}

/// The decoded values of one parameter of a query, in which `+` is a space.
pub fn values<'a>(query: &'a str, name: &'a str) -> impl Iterator<Item = Result<Cow<'a, str>, Problem>> {
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.filter(move |(key, _)| *key == name).map(|(_, value)| match value.contains('+') {
        true => decode(&value.replace('+', " ")).map(|text| text.into_owned().into()),
        false => decode(value),
    })
}

/// The distinct ids of `?id=a&id=b`, in order.
pub fn ids(query: &str) -> Result<Vec<Id>, Problem> {
    distinct_ids(values(query, "id"))
}

/// Checks the ids of one read, and drops repeats.
pub fn distinct_ids<T: AsRef<str>>(given: impl Iterator<Item = Result<T, Problem>>) -> Result<Vec<Id>, Problem> {
    let mut ids = Vec::new();
    for (index, text) in given.enumerate() {
        if index == limits::IDS_PER_READ {
            return Err(Problem::bad_request(format!("a read takes at most {} ids", limits::IDS_PER_READ)));
        }
        let id = Id::parse(text?.as_ref())?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    if ids.is_empty() {
        return Err(Problem::bad_request("a read needs at least one id"));
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_plus_is_a_space_only_in_a_query() {
        assert_eq!(subject("posts", "a+b").unwrap().id.as_str(), "a+b");
        assert_eq!(ids("id=a+b&other=1&id=a%2Bb&id=a%20b").unwrap(), ["a b", "a+b"].map(|id| Id::parse(id).unwrap()));
    }

    #[test]
    fn a_query_names_one_subject() {
        assert_eq!(queried_subject("posts", "v=1&id=%2Fa+b"), Subject::parse("posts", "/a b"));
        for query in ["", "ID=a", "id=a&id=a"] {
            assert!(queried_subject("posts", query).unwrap_err().detail.contains("exactly one id"), "{query}");
        }
    }

    #[test]
    fn bad_reads_are_refused() {
        assert_eq!(ids("").unwrap_err().detail, "a read needs at least one id");
        assert_eq!(ids("id").unwrap_err().detail, "the id is empty");
        assert_eq!(ids("id=%ff").unwrap_err().status, 400);
        assert!(ids(&"id=a&".repeat(100)).is_ok());
        assert_eq!(ids(&"id=a&".repeat(101)).unwrap_err().detail, "a read takes at most 100 ids");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_id_survives_a_url(text in "\\PC{3,40}") {
            let id = Id::parse(&text).unwrap();
            prop_assert_eq!(&subject("posts", &encode(&text)).unwrap().id, &id);
            prop_assert_eq!(ids(&format!("id={}", encode(&text))).unwrap(), [id]);
        }
    }
}
