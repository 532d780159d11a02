//! Binding ids to a query in the type of the column that they are compared with.
//!
//! MariaDB reads a whole table when a list has a string such as `'-1'`, and the column holds integers.

use mysql_async::consts::ColumnType::{self, *};
use mysql_async::{Column, Params, Value};
use seawall_shared::ids::Id;

pub fn has_integer_ids(columns: &[Column]) -> bool {
    const INTEGERS: [ColumnType; 5] =
        [MYSQL_TYPE_TINY, MYSQL_TYPE_SHORT, MYSQL_TYPE_INT24, MYSQL_TYPE_LONG, MYSQL_TYPE_LONGLONG];
    columns
        .iter()
        .any(|column| column.name_str().eq_ignore_ascii_case("id") && INTEGERS.contains(&column.column_type()))
}

/// Repeats the ids until they fill `places`. As an integer, an id that is no number is `NULL`, and finds nothing.
pub fn parameters(ids: &[Id], places: usize, as_integers: bool) -> Params {
    let value = |id: &str| match as_integers {
        true => id.parse().map(Value::Int).or_else(|_| id.parse().map(Value::UInt)).unwrap_or(Value::NULL),
        false => id.into(),
    };
    Params::Positional(ids.iter().cycle().take(places).map(|id| value(id.as_str())).collect())
}
