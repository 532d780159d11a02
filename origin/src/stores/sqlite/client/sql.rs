//! Statements with their values. They own both, so that they can be sent to the thread that runs them.

use std::borrow::Cow;

use rusqlite::types::Value;
use rusqlite::{CachedStatement, Connection};
use seawall_shared::ids::{Id, Namespace, Subject, User};

use super::Row;
use crate::support::{StoreResult, clock};

/// `sql!("SELECT 1 FROM t WHERE ns=? AND id=?", subject)`: the values fill the parameters in order.
macro_rules! sql {
    ($text:literal $(, $value:expr)* $(,)?) => {
        $crate::stores::sqlite::client::Sql::new($text)$(.bind($value))*
    };
}
pub(crate) use sql;

pub struct Sql {
    text: Cow<'static, str>,
    /// `None` stands for [`Now`].
    values: Vec<Option<Value>>,
}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub fn bind(mut self, value: impl Bind) -> Self {
        value.bind(&mut self.values);
        self
    }

    /// Puts this in the place of each `{}`.
    pub fn with(self, part: &'static str) -> Self {
        Self { text: self.text.replace("{}", part).into(), ..self }
    }

    /// Returns how many rows it changed.
    pub fn run(&self, connection: &Connection) -> StoreResult<usize> {
        Ok(self.prepare(connection)?.raw_execute()?)
    }

    pub fn rows<T>(
        &self,
        connection: &Connection,
        mut read: impl FnMut(&mut Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        self.prepare(connection)?.raw_query().and_then(|row| read(&mut row.into())).collect()
    }

    /// For a statement that selects one row at most.
    pub fn row<T>(
        &self,
        connection: &Connection,
        read: impl FnMut(&mut Row) -> StoreResult<T>,
    ) -> StoreResult<Option<T>> {
        Ok(self.rows(connection, read)?.pop())
    }

    fn prepare<'a>(&self, connection: &'a Connection) -> StoreResult<CachedStatement<'a>> {
        let mut statement = connection.prepare_cached(&self.text)?;
        for (place, value) in (1usize..).zip(&self.values) {
            match value {
                Some(value) => statement.raw_bind_parameter(place, value)?,
                None => statement.raw_bind_parameter(place, clock::machine_us())?,
            }
        }
        Ok(statement)
    }
}

pub trait Bind {
    fn bind(self, values: &mut Vec<Option<Value>>);
}

/// The time at which the statement runs, which may be well after it was made.
pub struct Now;

impl Bind for Now {
    fn bind(self, values: &mut Vec<Option<Value>>) {
        values.push(None);
    }
}

/// The columns `ns,id`.
impl Bind for &Subject {
    fn bind(self, values: &mut Vec<Option<Value>>) {
        self.ns.bind(values);
        self.id.bind(values);
    }
}

/// The columns `visitor,user`.
impl Bind for &User {
    fn bind(self, values: &mut Vec<Option<Value>>) {
        self.is_visitor().bind(values);
        self.name().bind(values);
    }
}

impl<T: Bind> Bind for Option<T> {
    fn bind(self, values: &mut Vec<Option<Value>>) {
        match self {
            Some(value) => value.bind(values),
            None => values.push(Some(Value::Null)),
        }
    }
}

macro_rules! binds_as {
    ($($($type:ty),* => |$value:ident| $stored:expr;)*) => {$(binds_as!(@each $value, $stored, $($type),*);)*};
    (@each $value:ident, $stored:expr, $($type:ty),*) => {$(
        impl Bind for $type {
            fn bind(self, values: &mut Vec<Option<Value>>) {
                let $value = self;
                values.push(Some($stored));
            }
        }
    )*};
}

binds_as! {
    bool, u8, u16, i64 => |number| Value::from(number);
    // Only a limit that stands for "all" is so large.
    u64, usize => |number| Value::Integer(number.try_into().unwrap_or(i64::MAX));
    &str, &Namespace, &Id => |text| Value::Text(text.to_string());
    &[u8] => |bytes| Value::Blob(bytes.to_vec());
}
