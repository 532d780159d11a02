//! Building statements whose size varies with a batch.
//!
//! A prepared statement for each batch size would fill the server's cache and cost a round trip more. Here only
//! `&'static str` can become SQL, and text is written as hex, which needs no escaping in any `sql_mode`.

use seawall_shared::ids::{Id, Namespace, Subject, User};

/// `sql!("SELECT 1 FROM t WHERE id = ", id)`: literals are SQL, and everything else is a value.
macro_rules! sql {
    ($($part:expr),* $(,)?) => {{
        let mut statement = $crate::stores::mysql::client::Sql::with_room();
        $(statement.push($part);)*
        statement
    }};
}
pub(crate) use sql;

const CONDITIONS_PER_STATEMENT: usize = 32;
const ROWS_PER_STATEMENT: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Sql(pub(super) String);

impl Sql {
    /// For a row's key, which is what most are.
    pub fn with_room() -> Self {
        Self(String::with_capacity(128))
    }

    pub fn push(&mut self, part: impl Part) -> &mut Self {
        part.write(&mut self.0);
        self
    }

    /// Writes each item with `write`, and `separator` between them.
    pub fn list<T>(
        &mut self,
        separator: &'static str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            write(self.push(if index == 0 { "" } else { separator }), item);
        }
        self
    }

    /// `(a,b,c)`. There must be at least one value.
    pub fn tuple(&mut self, values: impl IntoIterator<Item: Part>) -> &mut Self {
        self.push("(").list(",", values, |sql, value| sql.push(value)).push(")")
    }

    /// Statements that between them reach the rows which meet any of the conditions, each ended by `;`.
    ///
    /// MySQL tests every row that it finds against all of a statement's `OR`s, so one long statement would take
    /// quadratic time.
    pub fn for_any(&mut self, before: impl Part + Copy, conditions: &[Self]) -> &mut Self {
        for conditions in conditions.chunks(CONDITIONS_PER_STATEMENT) {
            self.push(before).list(" OR ", conditions, |sql, condition| sql.push(condition)).push(";");
        }
        self
    }

    /// An `INSERT` of one row for each item, which `write` writes without its brackets. With no items, nothing.
    pub fn insert<T>(
        &mut self,
        into: impl Part,
        items: impl IntoIterator<Item = T>,
        write: impl FnMut(&mut Self, T) -> &mut Self,
        after: impl Part,
    ) -> &mut Self {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.push(into).push(" VALUES (").list("),(", items, write).push(")").push(after).push(";");
        }
        self
    }

    /// The same in several statements, which only a transaction holds together. MySQL builds a tree of a whole statement
    /// before it writes a row, and that is much faster while the tree fits the processor's cache.
    pub fn insert_in_parts<T>(
        &mut self,
        into: impl Part + Copy,
        rows: &[T],
        mut write: impl for<'a> FnMut(&'a mut Self, &T) -> &'a mut Self,
        after: impl Part + Copy,
    ) {
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            self.insert(into, rows, |sql, row| write(sql, row), after);
        }
    }

    /// `ns=… AND id=…`
    pub fn is_subject(&mut self, subject: &Subject) -> &mut Self {
        self.push("ns=").push(&subject.ns).push(" AND id=").push(&subject.id)
    }
}

pub trait Part {
    fn write(self, out: &mut String);
}

impl Part for &'static str {
    fn write(self, out: &mut String) {
        out.push_str(self);
    }
}

impl Part for &Sql {
    fn write(self, out: &mut String) {
        out.push_str(&self.0);
    }
}

impl Part for &[u8] {
    fn write(self, out: &mut String) {
        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble & 15)]);
        out.reserve(self.len() * 2 + 3);
        out.push_str("x'");
        for byte in self {
            out.push(digit(byte >> 4));
            out.push(digit(*byte));
        }
        out.push('\'');
    }
}

impl Part for &Namespace {
    fn write(self, out: &mut String) {
        self.as_str().as_bytes().write(out);
    }
}

impl Part for &Id {
    fn write(self, out: &mut String) {
        self.as_str().as_bytes().write(out);
    }
}

/// The columns `ns,id`.
impl Part for &Subject {
    fn write(self, out: &mut String) {
        self.ns.write(out);
        out.push(',');
        self.id.write(out);
    }
}

/// The columns `visitor,user`.
impl Part for &User {
    fn write(self, out: &mut String) {
        self.is_visitor().write(out);
        out.push(',');
        self.name().as_bytes().write(out);
    }
}

impl<T: Part> Part for Option<T> {
    fn write(self, out: &mut String) {
        match self {
            Some(value) => value.write(out),
            None => out.push_str("NULL"),
        }
    }
}

impl Part for bool {
    fn write(self, out: &mut String) {
        out.push(if self { '1' } else { '0' });
    }
}

macro_rules! numbers_are_parts {
    ($($number:ty),*) => {$(
        impl Part for $number {
            fn write(self, out: &mut String) {
                out.push_str(itoa::Buffer::new().format(self));
            }
        }
    )*};
}

numbers_are_parts!(u8, u16, u32, u64, usize, i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_never_becomes_sql() {
        let id = Id::parse("';\\").unwrap();
        assert_eq!(sql!("id=", &id, " AND n IN ").tuple([1u8, 2]).0, "id=x'273b5c' AND n IN (1,2)");
    }
}
