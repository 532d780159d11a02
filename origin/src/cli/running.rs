//! The start and the end of a command that runs until it is stopped.

use std::convert::Infallible;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::Config;
use crate::stores::Stores;
use crate::support::tasks::Tasks;

pub struct Running {
    pub stores: Stores,
    has_database: bool,
    terminate: Signal,
    interrupt: Signal,
}

impl Running {
    /// Any of the stores may be away.
    pub async fn start(config: &Config) -> anyhow::Result<Self> {
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stores = Stores::connect(config).await?;
        let opened =
            stores.open_database().await?.inspect_err(|error| tracing::warn!(%error, "starting without MySQL"));
        Ok(Self { stores, has_database: opened.is_ok(), terminate, interrupt })
    }

    /// Waits for a signal, or for a failure that the command must not outlive.
    pub async fn until_stopped(mut self, background: &mut Tasks) -> anyhow::Result<()> {
        let reason = tokio::select! {
            _ = self.terminate.recv() => Ok(()),
            _ = self.interrupt.recv() => Ok(()),
            panic = background.panicked() => Err(anyhow::Error::from(panic).context("background work failed")),
            Err(unfit) = open_late(&self.stores), if !self.has_database => Err(unfit),
        };
        tracing::info!("stopping");
        reason
    }
}

/// Ends only if the database turns out not to fit this origin.
async fn open_late(stores: &Stores) -> anyhow::Result<Infallible> {
    while stores.open_database().await?.is_err() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    std::future::pending().await
}
