//! JSON Lines: one object on each line.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::Lines;
use super::{Cell, Ignored, Layout, Record};
use crate::transfer::Fault;

pub struct JsonLines<'a> {
    pub lines: Lines<'a>,
    current_is_unread: bool,
}

impl<'a> JsonLines<'a> {
    pub fn from_current(lines: Lines<'a>) -> Self {
        Self { lines, current_is_unread: true }
    }

    pub fn read(&mut self, layout: &Layout<'_>, ignored: &mut Ignored) -> Result<Option<Record>, Fault> {
        while std::mem::take(&mut self.current_is_unread) || self.lines.advance()? {
            let Lines { text, number: line, .. } = &self.lines;
            if !text.trim().is_empty() {
                return record(*line, text, layout, ignored).map(Some).map_err(|cause| Fault::new(*line, cause));
            }
        }
        Ok(None)
    }
}

fn record(line: u64, text: &str, layout: &Layout<'_>, ignored: &mut Ignored) -> Result<Record, String> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let members = reader.deserialize_map(Members).and_then(|members| reader.end().map(|()| members));
    let members = members.map_err(|error| format!("this is not one whole JSON object: {}", without_line(&error)))?;

    let mut record = Record { line, cells: Default::default() };
    for (key, value) in members {
        let Some(column) = layout.column(&key) else {
            ignored.column(&key);
            continue;
        };
        ignored.found[column as usize] = true;
        let cell = match value.get().as_bytes().first() {
            Some(b'n') => continue,
            Some(b'{' | b'[') => return Err(format!("{} must be a string or a number", column.name())),
            Some(b'"') => Cell::JsonText(serde_json::from_str(value.get()).map_err(|error| without_line(&error))?),
            _ => Cell::JsonNumber(value.get().to_owned()),
        };
        if record.cells[column as usize].replace(cell).is_some() {
            return Err(format!("the key {} comes twice", column.name()));
        }
    }
    Ok(record)
}

/// The parser sees one line at a time, so its own line number is always 1.
fn without_line(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// An object's members, with those that a map would drop as repeats.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
