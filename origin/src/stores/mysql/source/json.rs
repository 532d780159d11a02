//! Making an item from a row.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use mysql_async::consts::ColumnType::*;
use mysql_async::{Column, Row, Value};
use seawall_shared::ids::Id;
use serde_json::json;

const BINARY_CHARACTER_SET: u16 = 63;

/// An object with the columns in the query's order. `None` if the row has no usable id.
pub fn from_row(row: &Row) -> Option<(Id, Bytes)> {
    let (mut id, mut members) = (None, Vec::new());
    for (index, column) in row.columns_ref().iter().enumerate() {
        let (name, value) = (column.name_str(), row.as_ref(index)?);
        if name.eq_ignore_ascii_case("id") {
            id = match value {
                Value::Bytes(bytes) => Id::parse(str::from_utf8(bytes).ok()?).ok(),
                Value::Int(_) | Value::UInt(_) => Id::parse(&value.as_sql(true)).ok(),
                _ => None,
            };
        }
        members.push(format!("{}:{}", json!(name), from_value(column, value)));
    }
    Some((id?, format!("{{{}}}", members.join(",")).into()))
}

fn from_value(column: &Column, value: &Value) -> String {
    let fraction = |micros: u32| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    match (column.column_type(), value) {
        (_, Value::NULL) => json!(null),
        (MYSQL_TYPE_JSON, Value::Bytes(text)) => return String::from_utf8_lossy(text).into_owned(),
        // JavaScript would round these.
        (MYSQL_TYPE_LONGLONG, Value::Int(_) | Value::UInt(_)) => json!(value.as_sql(true)),
        (MYSQL_TYPE_NEWDECIMAL, Value::Bytes(digits)) => json!(String::from_utf8_lossy(digits)),
        (_, Value::Int(number)) => json!(number),
        (_, Value::UInt(number)) => json!(number),
        (_, Value::Float(number)) => return serde_json::to_string(number).unwrap_or_default(),
        (_, Value::Double(number)) => json!(number),
        (_, Value::Bytes(bytes)) if column.character_set() == BINARY_CHARACTER_SET => json!(STANDARD.encode(bytes)),
        (_, Value::Bytes(text)) => json!(String::from_utf8_lossy(text)),
        // MySQL's "zero date" is no date.
        (_, Value::Date(_, 0, ..) | Value::Date(_, _, 0, ..)) => json!(null),
        (MYSQL_TYPE_DATE, Value::Date(year, month, day, ..)) => json!(format!("{year:04}-{month:02}-{day:02}")),
        (_, Value::Date(year, month, day, hour, minute, second, micros)) => {
            json!(format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}Z", fraction(*micros)))
        }
        (_, Value::Time(is_negative, days, hours, minutes, seconds, micros)) => {
            let (sign, hours) = (if *is_negative { "-" } else { "" }, days * 24 + u32::from(*hours));
            json!(format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{}", fraction(*micros)))
        }
    }
    .to_string()
}
