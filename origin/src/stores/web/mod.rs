//! Other servers that are reached over HTTP: regions and webhooks.

mod region;
mod webhook;

use std::time::Duration;

use reqwest::redirect::Policy;

pub use self::region::WebRegion;
pub use self::webhook::Webhook;
use crate::support::StoreError;

/// It follows no redirect, so nothing goes to an address that is not in the config.
fn client(read_timeout: Duration, timeout: Duration) -> reqwest::Result<reqwest::Client> {
    crate::support::prepare_tls();
    let builder = reqwest::Client::builder().user_agent(concat!("seawall/", env!("CARGO_PKG_VERSION")));
    builder.redirect(Policy::none()).read_timeout(read_timeout).timeout(timeout).build()
}

/// A URL may hold a secret, so it is left out.
fn failure(server: &'static str, error: reqwest::Error) -> StoreError {
    match error.is_timeout() {
        true => StoreError::TimedOut(server),
        false => StoreError::Connection(server, anyhow::Error::from(error.without_url()).root_cause().to_string()),
    }
}
