//! Reading a row's columns in order, as checked types.

use mysql_async::Value;
use mysql_async::prelude::FromValue;
use seawall_shared::ids::{Id, Namespace, Subject, User};

use super::NAME;
use crate::support::{StoreError, StoreResult};

pub struct Row(std::vec::IntoIter<Value>);

impl From<mysql_async::Row> for Row {
    fn from(row: mysql_async::Row) -> Self {
        Self(row.unwrap().into_iter())
    }
}

impl Row {
    /// The next column.
    pub fn take<T: FromValue>(&mut self) -> StoreResult<T> {
        let value = self.0.next().unwrap_or(Value::NULL);
        T::from_value_opt(value).map_err(|_| unreadable(format!("a column is no {}", std::any::type_name::<T>())))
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

    /// A count. The columns are signed, so that a damaged one cannot block writes by going below zero.
    pub fn count(&mut self) -> StoreResult<u64> {
        Ok(self.take::<i64>()?.max(0) as u64)
    }

    /// A server's setting, which is a number in some servers and a word in others.
    pub fn is_on(&mut self) -> StoreResult<bool> {
        Ok(!matches!(self.take::<String>()?.as_str(), "0" | "OFF"))
    }

    pub fn is_null_next(&self) -> bool {
        matches!(self.0.as_slice().first(), None | Some(Value::NULL))
    }
}

fn unreadable(cause: impl ToString) -> StoreError {
    StoreError::Unreadable(NAME, cause.to_string())
}
