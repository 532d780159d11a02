//! The change feed, and those who follow it: webhooks, the Kafka topic and the other regions.

mod announcer;
mod feed;
mod following;
pub mod regions;
mod shown;
mod status;
mod webhook;

pub use self::announcer::Announcer;
pub use self::feed::{Feed, trim_forever};
pub use self::following::{Listed, keep_following};
pub use self::shown::{ShownChange, is_shown, show};
pub use self::status::{ChangesStatus, FollowerStatus, findings};
pub use self::webhook::Notifier;
