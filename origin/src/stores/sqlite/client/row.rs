//! Reading a row's columns in order, as checked types.

use rusqlite::types::FromSql;
use seawall_shared::ids::{Id, Namespace, Subject, User};
use seawall_shared::register::{Register, Value};

use super::NAME;
use crate::model::{Buckets, Change, Tally};
use crate::support::{StoreError, StoreResult};

pub struct Row<'a> {
    row: &'a rusqlite::Row<'a>,
    taken: usize,
}

impl<'a> From<&'a rusqlite::Row<'a>> for Row<'a> {
    fn from(row: &'a rusqlite::Row<'a>) -> Self {
        Self { row, taken: 0 }
    }
}

impl Row<'_> {
    /// The next column.
    pub fn take<T: FromSql>(&mut self) -> StoreResult<T> {
        self.taken += 1;
        self.row.get(self.taken - 1).map_err(unreadable)
    }

    pub fn id(&mut self) -> StoreResult<Id> {
        Id::parse(&self.take::<String>()?).map_err(unreadable)
    }

    /// The columns `ns,id`.
    pub fn subject(&mut self) -> StoreResult<Subject> {
        Ok(Subject { ns: Namespace::parse(&self.take::<String>()?).map_err(unreadable)?, id: self.id()? })
    }

    /// The columns `visitor,user`.
    pub fn user(&mut self) -> StoreResult<User> {
        let visitor = self.take()?;
        User::parse(&self.take::<String>()?, visitor).map_err(unreadable)
    }

    /// A count, which is below zero only if it is damaged.
    pub fn count(&mut self) -> StoreResult<u64> {
        Ok(self.take::<i64>()?.max(0) as u64)
    }

    /// The columns `reaction,amount`.
    pub fn value(&mut self) -> StoreResult<Value> {
        Ok(Value::new(self.take::<Option<u8>>()?.unwrap_or(0), self.take::<Option<u8>>()?.unwrap_or(1)))
    }

    /// The columns `liked,version,reaction,amount`.
    pub fn register(&mut self) -> StoreResult<Register> {
        Ok(Register::new(self.take()?, self.take()?).with(self.value()?))
    }

    /// Those of a user, those of a register, and `liked_at`.
    pub fn change(&mut self) -> StoreResult<Change> {
        Ok(Change { user: self.user()?, register: self.register()?, at_us: self.take()? })
    }

    /// The columns `likes,reactions`.
    pub fn tally(&mut self) -> StoreResult<Tally> {
        Tally::decode(self.take()?, self.take::<Option<Vec<u8>>>()?.as_deref())
    }

    pub fn buckets(&mut self) -> StoreResult<Buckets> {
        Buckets::decode(self.take::<Option<Vec<u8>>>()?.as_deref())
    }
}

fn unreadable(cause: impl ToString) -> StoreError {
    StoreError::Unreadable(NAME, cause.to_string())
}
