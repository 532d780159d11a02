//! Between ids and the values of the column that they are compared with.
//!
//! Each is bound in the column's own type. MariaDB reads a whole table of integer keys when a list mixes types, or has a
//! string such as `'-1'`.

use mysql_async::consts::{ColumnFlags, ColumnType::*};
use mysql_async::{Column, Params, Value};
use seawall_shared::ids::Id;
use uuid::Uuid;

use super::json::is_binary;
use crate::config::BinaryId;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum IdType {
    /// Finds the right rows in a column of any type but the last two.
    #[default]
    Text,
    Signed,
    Unsigned,
    /// `BINARY(n)`, which fills its values up with zeros.
    Padded(usize),
    Binary(BinaryId),
}

pub fn id_column(columns: &[Column]) -> Option<&Column> {
    columns.iter().find(|column| column.name_str().eq_ignore_ascii_case("id"))
}

impl IdType {
    pub fn of(columns: &[Column]) -> Self {
        let Some(id) = id_column(columns) else { return Self::Text };
        match id.column_type() {
            MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => {
                if id.flags().contains(ColumnFlags::UNSIGNED_FLAG) { Self::Unsigned } else { Self::Signed }
            }
            MYSQL_TYPE_STRING if is_binary(id) => Self::Padded(id.column_length() as usize),
            _ => Self::Text,
        }
    }

    /// Fills `places` by repeating the ids that are of this type, or with `NULL` if none is.
    pub fn parameters(self, ids: &[Id], places: usize) -> Params {
        let values = ids.iter().filter_map(|id| self.value(id.as_str())).cycle();
        Params::Positional(values.chain(std::iter::repeat(Value::NULL)).take(places).collect())
    }

    fn value(self, id: &str) -> Option<Value> {
        Some(match self {
            Self::Text => id.into(),
            Self::Signed => Value::Int(id.parse().ok()?),
            Self::Unsigned => Value::UInt(id.parse().ok()?),
            Self::Padded(length) => Value::Bytes([id.as_bytes(), &vec![0; length.checked_sub(id.len())?]].concat()),
            Self::Binary(BinaryId::Uuid) => Value::Bytes(Uuid::try_parse(id).ok()?.into()),
            Self::Binary(BinaryId::UuidSwapped) => {
                let bytes = Uuid::try_parse(id).ok()?.into_bytes();
                Value::Bytes([&bytes[6..8], &bytes[4..6], &bytes[..4], &bytes[8..]].concat())
            }
            Self::Binary(BinaryId::Hex) => Value::Bytes(hex::decode(id).ok()?),
        })
    }

    /// The id of the row that this one names, such as `7` for `007`. It is not for text, which has collations.
    pub fn usual_spelling(self, id: &Id) -> Option<Id> {
        match (self, self.value(id.as_str())?) {
            (Self::Binary(spelling), Value::Bytes(bytes)) => Id::parse(&spelled(spelling, &bytes)?).ok(),
            (Self::Signed | Self::Unsigned, number) => Id::parse(&number.as_sql(true)).ok(),
            _ => None,
        }
    }

    /// The id that a row has. A query may have turned a binary key into text itself.
    pub fn id(self, value: &Value, is_binary: bool) -> Option<Id> {
        let text = match (self, value) {
            (_, Value::Int(_) | Value::UInt(_)) => value.as_sql(true),
            (Self::Binary(spelling), Value::Bytes(bytes)) if is_binary => spelled(spelling, bytes)?,
            (_, Value::Bytes(bytes)) => str::from_utf8(bytes).ok()?.trim_end_matches('\0').to_owned(),
            _ => return None,
        };
        Id::parse(&text).ok()
    }
}

fn spelled(spelling: BinaryId, bytes: &[u8]) -> Option<String> {
    let in_order = match spelling {
        BinaryId::Hex => return Some(hex::encode(bytes)),
        BinaryId::Uuid => bytes,
        BinaryId::UuidSwapped => &[bytes.get(4..8)?, &bytes[2..4], &bytes[..2], &bytes[8..]].concat(),
    };
    Some(Uuid::from_slice(in_order).ok()?.to_string())
}
