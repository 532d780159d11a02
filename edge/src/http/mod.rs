//! Requests in, replies out.

mod reply;
mod request;

pub use self::reply::Reply;
pub use self::request::Request;
