//! Likes: taking them, moving them on to the Ledger, and reading them back.

mod consumer;
mod drain;
mod feed;
pub mod lists;
mod loader;
mod operation;
mod own;
mod relay;
mod removal;
mod replies;
mod writer;

pub use self::consumer::Consumer;
pub use self::drain::Drain;
pub use self::feed::read_feed;
pub use self::loader::Loader;
pub use self::own::OwnLikes;
pub use self::relay::Relay;
pub use self::removal::remove_user;
pub use self::writer::{Steps, Writer};
