//! The Workers runtime: time, waiting, and calls.

mod call;
pub mod js;
mod signal;
mod time;

pub use self::call::{Call, Fetched};
pub use self::js::{Context, object, property};
pub use self::signal::Signal;
pub use self::time::{now_ms, sleep, within};
