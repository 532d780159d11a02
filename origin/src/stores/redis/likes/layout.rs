//! How registers and tallies are spelled for the scripts. `registers.lua` describes the forms.

use redis::{FromRedisValue, ParsingError, RedisWrite, ToRedisArgs, Value};
use seawall_shared::lanes::{Lane, shard_of};
use seawall_shared::register::{self, Register};

use crate::model::{SliceChanges, format};
use crate::stores::redis::client::Call;

/// Lua's `unpack` fails near 8,000 values.
const CHANGES_PER_RUN: usize = 1_000;
const STAMP_DIGITS: usize = 16;

/// A register as a member's field holds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stored(pub Register);

impl ToRedisArgs for Stored {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        match (self.0.stamp(), self.0.value().code()) {
            (stamp, 0) => stamp.write_redis_args(out),
            (stamp, code) => out.write_arg_fmt(format_args!("{stamp:0STAMP_DIGITS$}{code}0")),
        }
    }
}

impl Stored {
    pub fn parse(text: &str) -> Option<Self> {
        let (stamp, code) = text.split_at_checked(text.len().min(STAMP_DIGITS))?;
        let code = code.strip_suffix('0').map_or(Some(0), |code| code.parse().ok())?;
        Some(Self(Register::from_stamp(stamp.parse().ok()?).with(register::Value::from_code(code))))
    }
}

impl FromRedisValue for Stored {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        match value {
            Value::BulkString(text) => {
                Self::parse(str::from_utf8(&text)?).ok_or_else(|| "a member's register is damaged".into())
            }
            number => u64::from_redis_value(number).map(|stamp| Self(Register::from_stamp(stamp))),
        }
    }
}

/// A group as `read_groups` in `registers.lua` reads it: in runs that each cost two commands, whatever their size.
pub struct Layout<'a> {
    pub group: &'a SliceChanges,
    /// Each change's shard and index.
    pub order: Vec<(u16, usize)>,
}

impl<'a> Layout<'a> {
    pub fn of(group: &'a SliceChanges) -> Self {
        let mut order: Vec<_> = group.changes.iter().map(|change| shard_of(&change.user)).zip(0..).collect();
        order.sort_unstable_by_key(|(shard, index): &(u16, usize)| (*shard, &group.changes[*index].user, *index));
        Self { group, order }
    }

    pub fn lane(&self) -> Lane {
        self.group.lane
    }

    /// A user who comes twice starts a new run, so that the second change meets the first.
    pub fn runs(&self) -> impl Iterator<Item = &[(u16, usize)]> {
        let user = |index: usize| &self.group.changes[index].user;
        self.order
            .chunk_by(move |a, b| a.0 == b.0 && user(a.1) != user(b.1))
            .flat_map(|run| run.chunks(CHANGES_PER_RUN))
    }

    pub fn write(&self, mut call: Call, extras: &[&[u8]]) -> Call {
        call.push(format::subject_name(&self.group.subject));
        extras.iter().for_each(|extra| call.push(*extra));
        call.push((self.runs().count(), self.order.len()));
        for run in self.runs() {
            let changes = run.iter().map(|(_, index)| &self.group.changes[*index]);
            call.push(run.len());
            changes.clone().for_each(|change| call.push(change.user.key()));
            changes.for_each(|change| call.push(Stored(change.register)));
        }
        call
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned() {
        let like = Register::new(true, 7);
        for (register, text) in [(like, "14"), (like.with(register::Value::new(1, 3)), "00000000000000142580")] {
            assert_eq!(Stored(register).to_redis_args(), [text.as_bytes()]);
            assert_eq!(Stored::from_redis_value(Value::BulkString(text.into())).unwrap(), Stored(register));
        }
    }
}
