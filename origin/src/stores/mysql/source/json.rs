//! Making an item from a row.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use jiff::civil::DateTime;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::{Offset, TimeZone};
use mysql_async::consts::ColumnType::*;
use mysql_async::{Column, Row, Value};
use seawall_shared::ids::Id;
use serde_json::json;

use super::id_type::IdType;

const BINARY_CHARACTER_SET: u16 = 63;

/// A source's time zone, and the offset from UTC that it had at the query, which was its session's zone.
pub type Clock<'a> = (&'a TimeZone, Offset);

pub fn is_binary(column: &Column) -> bool {
    column.character_set() == BINARY_CHARACTER_SET
}

/// An object with the columns in the query's order. `None` if the row has no usable id.
pub fn from_row(row: &Row, id_type: IdType, clock: Option<Clock<'_>>) -> Option<(Id, Bytes)> {
    let (mut id, mut members) = (None, Vec::new());
    for (index, column) in row.columns_ref().iter().enumerate() {
        let (name, value) = (column.name_str(), row.as_ref(index)?);
        let moment = clock.and_then(|clock| in_utc(column, value, clock));
        let mut json = from_value(column, moment.as_ref().unwrap_or(value));
        if name.eq_ignore_ascii_case("id") {
            id = id_type.id(value, is_binary(column));
            if let IdType::Binary(_) = id_type {
                json = json!(id).to_string();
            }
        }
        members.push(format!("{}:{json}", json!(name)));
    }
    Some((id?, format!("{{{}}}", members.join(",")).into()))
}

/// `None` unless it is a moment. A `TIMESTAMP` comes in the session's zone, and a `DATETIME` as it was written.
fn in_utc(column: &Column, value: &Value, (zone, session): Clock<'_>) -> Option<Value> {
    let &Value::Date(year, month, day, hour, minute, second, micros) = value else { return None };
    let local = DateTime::new(year as i16, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0).ok()?;
    let offset = match column.column_type() {
        MYSQL_TYPE_DATE => return None,
        MYSQL_TYPE_TIMESTAMP => session,
        _ => match zone.to_ambiguous_timestamp(local).offset() {
            Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. } => offset,
        },
    };
    let utc = local.checked_sub(offset.duration_since(Offset::UTC)).ok()?;
    let [month, day, hour, minute, second] =
        [utc.month(), utc.day(), utc.hour(), utc.minute(), utc.second()].map(|part| part as u8);
    Some(Value::Date(utc.year().try_into().ok()?, month, day, hour, minute, second, micros))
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
        (_, Value::Bytes(bytes)) if is_binary(column) => json!(STANDARD.encode(bytes)),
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
