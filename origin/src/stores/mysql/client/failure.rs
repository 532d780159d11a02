//! What the driver's errors mean.

use mysql_async::{DriverError, Error};

use super::NAME;
use crate::support::StoreError;

/// A deadlock, and a key that exists.
const CONFLICTS: [u16; 2] = [1213, 1062];
const READ_ONLY: [u16; 3] = [1290, 1792, 1836];
/// Too many connections, shutting down, a host blocked for its failed connections, MariaDB's "connection killed",
/// disconnected for being idle, and ProxySQL's "no back end".
const GOING_AWAY: [u16; 7] = [1040, 1053, 1129, 1927, 4031, 9001, 9002];
/// A proxy passes on its own failures to reach the server under a client's codes.
const OF_A_PROXY: std::ops::RangeInclusive<u16> = 2002..=2013;
/// Vitess has one code for most errors, so only its words say that a shard is away.
const SHARD_AWAY: [&str; 5] =
    ["code = Unavailable", "no healthy tablet", "is not serving", "NOT_SERVING", "reparent operation in progress"];

pub fn failure(error: Error) -> StoreError {
    match error {
        Error::Server(error) if CONFLICTS.contains(&error.code) => StoreError::Conflict,
        Error::Server(error) if READ_ONLY.contains(&error.code) => StoreError::ReadOnly(NAME),
        Error::Server(error)
            if !GOING_AWAY.contains(&error.code)
                && !OF_A_PROXY.contains(&error.code)
                && !SHARD_AWAY.iter().any(|words| error.message.contains(words)) =>
        {
            StoreError::Refused(NAME, without_statement(&error.message))
        }
        Error::Server(error) => StoreError::Connection(NAME, without_statement(&error.message)),
        // To hide which users exist, MySQL asks one that does not for a plugin picked at random.
        Error::Driver(DriverError::UnknownAuthPlugin { name }) => StoreError::Refused(
            NAME,
            format!("Access denied: the user does not exist, or needs the unsupported plugin {name}"),
        ),
        Error::Driver(error) if !matches!(error, DriverError::ConnectionClosed) => {
            StoreError::Refused(NAME, error.to_string())
        }
        other => StoreError::Connection(NAME, other.to_string()),
    }
}

/// Vitess appends the statement and its values, which can be a megabyte of users' data.
fn without_statement(message: &str) -> String {
    message.split_once(": Sql: ").map_or(message, |(cause, _)| cause).to_owned()
}
