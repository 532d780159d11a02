//! The origin's two ports.

mod connections;
#[cfg(test)]
mod openapi;
mod reply;
mod request;
mod router;
mod routes;
mod server;

pub use server::Server;
