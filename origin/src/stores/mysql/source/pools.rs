//! Namespaces that reach a server in the same way share their connections to it, across reloads too.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::bail;
use parking_lot::Mutex;

use crate::config::{MysqlConfig, Secret, SourceConfig};
use crate::stores::mysql::client::{Pool, Usage};

static PROBED: Mutex<Vec<(Server, Weak<Pool>)>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
pub struct Server {
    url: Secret,
    ca_file: Option<PathBuf>,
    timeout: Option<Duration>,
}

impl Server {
    pub fn of(source: &SourceConfig, fallback: Option<&MysqlConfig>) -> anyhow::Result<Self> {
        let (url, ca_file, timeout) = match (&source.url, fallback) {
            (Some(url), _) => (url, None, None),
            (None, Some(own)) => (&own.url, own.ca_file.clone(), own.timeout),
            (None, None) => bail!("it needs the url of a MySQL, since Seawall's own tables are in SQLite"),
        };
        Ok(Self { url: url.clone(), ca_file: source.ca_file.clone().or(ca_file), timeout: source.timeout.or(timeout) })
    }

    /// One that is only for connecting directly.
    pub fn own_pool(&self) -> anyhow::Result<Arc<Pool>> {
        Pool::new(Usage::Source, &self.url, self.ca_file.as_deref(), self.timeout)
    }

    pub async fn shared_pool(self) -> anyhow::Result<Arc<Pool>> {
        PROBED.lock().retain(|(_, pool)| pool.strong_count() > 0);
        if let Some(pool) =
            PROBED.lock().iter().find(|(server, _)| *server == self).and_then(|(_, pool)| pool.upgrade())
        {
            return Ok(pool);
        }
        let pool = self.own_pool()?;
        pool.start_probing().await;
        PROBED.lock().push((self, Arc::downgrade(&pool)));
        Ok(pool)
    }
}
