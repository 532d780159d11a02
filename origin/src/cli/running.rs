//! The start and the end of a command that runs until it is stopped.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::app::Core;
use crate::config::Config;
use crate::stores::sqlite::Role;
use crate::support::tasks::Tasks;
use crate::upgrade::RECHECK_EVERY;

pub struct Running {
    pub core: Arc<Core>,
    is_open: bool,
    terminate: Signal,
    interrupt: Signal,
}

impl Running {
    /// Any of the stores may be away.
    pub async fn start(config: &Config, role: Role) -> anyhow::Result<Self> {
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let core = Core::connect(config, role).await?;
        let warn = |error: &_| tracing::warn!(%error, "starting without {}", core.ledger.breaker().store);
        let is_open = core.open_ledger().await?.inspect_err(warn).is_ok();
        Ok(Self { core, is_open, terminate, interrupt })
    }

    /// Waits for a signal, or for a failure that the command must not outlive.
    pub async fn until_stopped(mut self, background: &mut Tasks) -> anyhow::Result<()> {
        let reason = tokio::select! {
            _ = self.terminate.recv() => Ok(()),
            _ = self.interrupt.recv() => Ok(()),
            panic = background.panicked() => Err(anyhow::Error::from(panic).context("background work failed")),
            Err(unfit) = keep_checking(&self.core, self.is_open) => Err(unfit),
        };
        tracing::info!("stopping");
        reason
    }
}

/// Ends only if the database turns out not to fit this origin.
async fn keep_checking(core: &Core, mut is_open: bool) -> anyhow::Result<Infallible> {
    while !is_open {
        tokio::time::sleep(Duration::from_millis(250)).await;
        is_open = core.open_ledger().await?.is_ok();
    }
    loop {
        tokio::time::sleep(RECHECK_EVERY).await;
        let settings = core.ledger.breaker().guard(RECHECK_EVERY, core.ledger.settings()).await.unwrap_or_default();
        if let Some(misfit) = settings.misfit(core.live.lanes(), core.live.is_shared()) {
            anyhow::bail!("{misfit}");
        }
    }
}
