//! One command or script, addressed to a lane.

use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, ToRedisArgs, Value};
use seawall_shared::lanes::Lane;

use super::NAME;
use crate::support::{StoreError, StoreResult};

/// Defines a script from its shebang flags and the Lua files that make it up, helpers first.
///
/// Redis refuses a script before it starts when memory is full, unless it has `allow-oom`.
macro_rules! script {
    ($name:ident, $flags:literal, $($file:literal),+) => {
        static $name: $crate::stores::redis::client::Script =
            $crate::stores::redis::client::Script::new(concat!("#!lua flags=", $flags, "\n", $(include_str!($file)),+));
    };
}
pub(crate) use script;

const USUAL_ARGS: usize = 32;
const USUAL_BYTES: usize = 1_024;

pub struct Script {
    pub(super) source: &'static str,
    hash: OnceLock<String>,
}

impl Script {
    pub const fn new(source: &'static str) -> Self {
        Self { source, hash: OnceLock::new() }
    }

    /// All of `keys` must belong to `lane`.
    pub fn call(&'static self, lane: Lane, keys: &[String]) -> Call {
        let mut call = Call::new(lane, "EVALSHA");
        let hash = self.hash.get_or_init(|| redis::Script::new(self.source).get_hash().to_owned());
        call.command.arg(hash).arg(keys.len()).arg(keys);
        call.script = Some(self);
        call
    }
}

pub struct Call {
    pub(super) lane: Lane,
    pub(super) command: Cmd,
    pub(super) script: Option<&'static Script>,
}

impl Call {
    pub fn new(lane: Lane, command: &str) -> Self {
        Self { lane, command: Cmd::with_capacity(USUAL_ARGS, USUAL_BYTES), script: None }.arg(command)
    }

    pub fn arg(mut self, arg: impl ToRedisArgs) -> Self {
        self.push(arg);
        self
    }

    pub fn push(&mut self, arg: impl ToRedisArgs) {
        self.command.arg(arg);
    }
}

pub fn parse<T: FromRedisValue>(value: Value) -> StoreResult<T> {
    T::from_redis_value(value).map_err(|error| StoreError::Unreadable(NAME, error.to_string()))
}
