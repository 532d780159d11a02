//! The origins: which to ask, and what is known of each.

mod clock;
mod failover;
mod likes;
mod messages;
mod origin;
mod reads;
mod retries;

pub use self::failover::{Origins, READ_BUDGET_MS, READ_MS};
pub use self::likes::{Likes, WaitingClick};
pub use self::messages::refusal;
pub use self::reads::{Counts, OwnLikes};
