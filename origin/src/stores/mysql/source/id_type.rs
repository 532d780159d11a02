//! Binding ids to a query in the type of the column that they are compared with.
//!
//! MariaDB reads a whole table of integer keys when a list mixes types, or has a string such as `'-1'`.

use mysql_async::consts::{ColumnFlags, ColumnType::*};
use mysql_async::{Column, Params, Value};
use seawall_shared::ids::Id;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum IdType {
    /// Finds the right rows in a column of any type.
    #[default]
    Text,
    Signed,
    Unsigned,
}

impl IdType {
    pub fn of(columns: &[Column]) -> Self {
        let integers = [MYSQL_TYPE_TINY, MYSQL_TYPE_SHORT, MYSQL_TYPE_INT24, MYSQL_TYPE_LONG, MYSQL_TYPE_LONGLONG];
        let id = columns.iter().find(|column| column.name_str().eq_ignore_ascii_case("id"));
        match id.filter(|id| integers.contains(&id.column_type())) {
            None => Self::Text,
            Some(id) if id.flags().contains(ColumnFlags::UNSIGNED_FLAG) => Self::Unsigned,
            Some(_) => Self::Signed,
        }
    }

    /// Fills `places` by repeating the ids that are of this type, or with `NULL` if none is.
    pub fn parameters(self, ids: &[Id], places: usize) -> Params {
        let value = |id: &Id| match self {
            Self::Text => Some(id.as_str().into()),
            Self::Signed => id.as_str().parse().ok().map(Value::Int),
            Self::Unsigned => id.as_str().parse().ok().map(Value::UInt),
        };
        let values = ids.iter().filter_map(value).cycle();
        Params::Positional(values.chain(std::iter::repeat(Value::NULL)).take(places).collect())
    }
}
