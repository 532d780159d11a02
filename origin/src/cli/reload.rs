//! Takes a changed config over on SIGHUP.

use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use crate::app::App;
use crate::config::{ConfigFile, Reloaded};

pub struct Reloader {
    file: ConfigFile,
    hang_up: Signal,
}

impl Reloader {
    /// From now on SIGHUP does not end the process. One that comes before [`Self::run`] is kept for it.
    pub fn new(file: ConfigFile) -> std::io::Result<Self> {
        Ok(Self { file, hang_up: signal(SignalKind::hangup())? })
    }

    pub async fn run(mut self, apps: watch::Sender<Arc<App>>) {
        while self.hang_up.recv().await.is_some() {
            let running = apps.borrow().clone();
            match self.reload(&running).await {
                Ok(app) => _ = apps.send_replace(app),
                Err(error) => tracing::error!(error = format!("{error:#}"), "kept the old config"),
            }
        }
    }

    async fn reload(&self, running: &App) -> anyhow::Result<Arc<App>> {
        let Reloaded { config, needs_restart } = self.file.reload()?;
        let app = running.reloaded(config).await?;
        if !needs_restart.is_empty() {
            tracing::warn!(keys = needs_restart.join(", "), "these keys have changed, and need a restart");
        }
        Ok(app)
    }
}
