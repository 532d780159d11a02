//! The origin's two ports.

mod auth;
mod connections;
#[cfg(test)]
mod openapi;
mod reply;
mod request;
mod router;
mod routes;
mod server;

pub use auth::Gate;
pub use server::Server;
