//! Opening connections.
//!
//! MySQL blocks a host after `max_connect_errors` handshakes that were broken off. So an attempt runs on when its caller
//! gives up, and the next caller takes it over. That also lets callers with little time reach a distant server.

use std::path::Path;
use std::time::Duration;

use mysql_async::{Conn, Opts, OptsBuilder};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::server::Server;
use super::{NAME, failure};
use crate::config::Secret;
use crate::support::{StoreError, StoreResult, prepare_tls, within};

/// MySQL's own `connect_timeout`.
const HANDSHAKE: Duration = Duration::from_secs(10);

/// The driver skips the check of the name only if rustls's error holds this word. Newer versions of rustls word the
/// error otherwise, but do quote the name.
const UNCHECKED_NAME: &str = "NotValidForName.invalid";

type Attempt = (JoinHandle<StoreResult<(Conn, Server)>>, Instant);

pub struct Dialer {
    pub options: Opts,
    unfinished: Mutex<Option<Attempt>>,
}

impl Dialer {
    pub fn new(url: &Secret, ca_file: Option<&Path>) -> anyhow::Result<Self> {
        prepare_tls();
        let given = Opts::from_url(url.expose())?;
        let mut tls = given.ssl_opts().cloned();
        if let Some(path) = ca_file {
            anyhow::ensure!(path.is_file(), "the CA file {} does not exist", path.display());
            let mut own = tls.unwrap_or_default().with_root_certs(vec![path.to_owned().into()]);
            if own.skip_domain_validation() {
                // Anyone can get a certificate for some name from a public authority.
                own = own.with_disable_built_in_roots(true).with_danger_tls_hostname_override(Some(UNCHECKED_NAME));
            }
            tls = Some(own);
        }
        let options = OptsBuilder::from_opts(given).prefer_socket(false).ssl_opts(tls).into();
        Ok(Self { options, unfinished: Mutex::default() })
    }

    pub async fn dial(&self) -> StoreResult<(Conn, Server)> {
        let left = self.unfinished.lock().take().filter(|(_, started_at)| started_at.elapsed() < HANDSHAKE);
        let mut awaited = Awaited { attempt: left, dialer: self };
        let (task, _) = awaited
            .attempt
            .get_or_insert_with(|| (tokio::spawn(within(NAME, HANDSHAKE, open(self.options.clone()))), Instant::now()));
        let result = task.await;
        awaited.attempt = None;
        result.unwrap_or(Err(StoreError::Down(NAME)))
    }
}

async fn open(options: Opts) -> StoreResult<(Conn, Server)> {
    let mut connection = Conn::new(options).await.map_err(failure)?;
    let server = Server::greet(&mut connection).await?;
    Ok((connection, server))
}

/// Leaves its attempt to the next caller, if it is dropped before that has ended.
struct Awaited<'a> {
    attempt: Option<Attempt>,
    dialer: &'a Dialer,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if let Some(attempt) = self.attempt.take() {
            *self.dialer.unfinished.lock() = Some(attempt);
        }
    }
}
