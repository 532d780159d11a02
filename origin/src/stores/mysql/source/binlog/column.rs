//! A column's values, which the log holds as they are stored and by default without their names, signs or encodings.

use mysql_async::Value;
use uuid::Uuid;

use super::watch::{Answer, Table, Watch};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// From 0.
    pub position: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Signed,
    Unsigned {
        bits: u32,
    },
    Utf8,
    /// In a character set that agrees with UTF-8 only in ASCII.
    Legacy,
    /// The log leaves out the zeros at the end of a `BINARY(n)`.
    Binary {
        least_length: usize,
    },
    /// MariaDB's own type.
    Uuid,
    Unsupported,
}

impl Column {
    pub async fn read(watch: &Watch, table: &Table, name: &str) -> Answer<Self> {
        const QUERY: &str = "SELECT ORDINAL_POSITION, COLUMN_TYPE, COALESCE(CHARACTER_SET_NAME, '') \
            FROM information_schema.COLUMNS WHERE TABLE_SCHEMA=? AND TABLE_NAME=? AND COLUMN_NAME=?";
        let found = watch.query(QUERY, [&table.database, &table.name, name].map(Value::from).into()).await?;
        Ok(found.and_then(|(_, mut rows)| {
            let row = rows.pop().and_then(|row| mysql_async::from_row_opt::<(usize, String, String)>(row).ok());
            let (ordinal, kind, charset) =
                row.ok_or(format!("{table} has no column {name} that this user may read"))?;
            Ok(Self { name: name.into(), position: ordinal.saturating_sub(1), kind: Kind::of(&kind, &charset) })
        }))
    }
}

impl Kind {
    /// From a type such as `int(10) unsigned`.
    fn of(column_type: &str, charset: &str) -> Self {
        let mut words = column_type.split(['(', ')', ' ']);
        let integer = |bits| if column_type.contains("unsigned") { Self::Unsigned { bits } } else { Self::Signed };
        match words.next().unwrap_or_default() {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Self::Utf8,
            "char" | "varchar" | "tinytext" | "text" => match charset {
                "ucs2" | "utf16" | "utf16le" | "utf32" => Self::Unsupported,
                _ if charset.starts_with("utf8") => Self::Utf8,
                _ => Self::Legacy,
            },
            "binary" => Self::Binary { least_length: words.next().and_then(|length| length.parse().ok()).unwrap_or(1) },
            "varbinary" => Self::Binary { least_length: 0 },
            "uuid" => Self::Uuid,
            _ => Self::Unsupported,
        }
    }

    /// As a query would return it. `None` if it cannot be told.
    pub fn values(self, logged: &Value) -> Option<Vec<Value>> {
        let padded = |bytes: &[u8], length: usize| [bytes, &vec![0; length.saturating_sub(bytes.len())]].concat();
        Some(vec![match (self, logged) {
            (_, Value::NULL) => return Some(Vec::new()),
            (Self::Unsigned { bits }, Value::Int(number)) => Value::UInt(*number as u64 & u64::MAX >> (64 - bits)),
            (Self::Signed, Value::Int(_)) | (Self::Unsigned { .. }, Value::UInt(_)) => logged.clone(),
            (Self::Utf8, Value::Bytes(_)) => logged.clone(),
            (Self::Legacy, Value::Bytes(bytes)) if bytes.is_ascii() => logged.clone(),
            (Self::Binary { least_length }, Value::Bytes(bytes)) => Value::Bytes(padded(bytes, least_length)),
            // Whether its five groups are stored backwards depends on the UUID and on the server's version.
            (Self::Uuid, Value::Bytes(bytes)) => {
                let bytes = padded(bytes, 16);
                let backwards = [&bytes[12..], &bytes[10..12], &bytes[8..10], &bytes[6..8], &bytes[..6]].concat();
                return [bytes, backwards]
                    .iter()
                    .map(|uuid| Some(Uuid::from_slice(uuid).ok()?.to_string().into()))
                    .collect();
            }
            _ => return None,
        }])
    }
}
