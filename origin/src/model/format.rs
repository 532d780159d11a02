//! The binary form of what is stored as a blob: a version byte, then postcard. Records can be concatenated.

use seawall_shared::ids::Subject;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::{StoreError, StoreResult};

const VERSION: u8 = 1;
const USUAL_BYTES: usize = 80;

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    bytes.push(VERSION);
    // Writing plain data to a vector cannot fail, and an empty record would be refused by `decode`.
    postcard::to_extend(record, bytes).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> StoreResult<T> {
    take(bytes).map(|(record, _)| record)
}

pub fn decode_all<T: DeserializeOwned>(mut bytes: &[u8]) -> StoreResult<Vec<T>> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let (record, rest) = take(bytes)?;
        records.push(record);
        bytes = rest;
    }
    Ok(records)
}

fn take<T: DeserializeOwned>(bytes: &[u8]) -> StoreResult<(T, &[u8])> {
    match bytes {
        [VERSION, rest @ ..] => postcard::take_from_bytes(rest).map_err(unreadable),
        _ => Err(unreadable("a record of another format version")),
    }
}

/// `ns:id`, as a subject is named inside the LiveTier's sets and messages.
pub fn subject_name(subject: &Subject) -> String {
    [subject.ns.as_str(), ":", subject.id.as_str()].concat()
}

pub fn named_subject(name: &str) -> StoreResult<Subject> {
    let (ns, id) = name.split_once(':').unwrap_or_default();
    Subject::parse(ns, id).map_err(unreadable)
}

fn unreadable(cause: impl ToString) -> StoreError {
    StoreError::Unreadable("a store", cause.to_string())
}
