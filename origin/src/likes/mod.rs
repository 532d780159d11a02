//! Likes: taking them, moving them on to the Ledger, and reading them back.

mod consumer;
mod drain;
mod feed;
mod folding;
pub mod lists;
mod loader;
mod operation;
mod own;
mod pages;
mod relay;
mod replies;
mod users;
mod writer;

pub use self::consumer::Consumer;
pub use self::drain::Drain;
pub use self::feed::read_feed;
pub use self::folding::{Answer, Click, Said};
pub use self::loader::Loader;
pub use self::own::OwnLikes;
pub use self::pages::Pages;
pub use self::relay::Relay;
#[cfg(test)]
pub use self::users::Adopted;
pub use self::users::{adopt, remove_user, settle_user};
pub use self::writer::{Steps, Writer};
