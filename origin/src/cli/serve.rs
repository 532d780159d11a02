//! `seawall serve`

use std::convert::Infallible;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::config::Config;
use crate::http::Server;
use crate::stores::Stores;

pub async fn run(config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stores = Stores::connect(&config).await?;
    let is_open =
        stores.open_database().await?.inspect_err(|error| tracing::warn!(%error, "starting without MySQL")).is_ok();
    let app = App::new(config, stores.clone()).await?;
    let mut background = app.background_work();

    let stop = CancellationToken::new();
    let server = Server::bind(&app.config.server)?.run(app.clone(), stop.clone());
    let watch = async {
        let reason = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            panic = background.panicked() => Err(anyhow::Error::from(panic).context("background work failed")),
            Err(unfit) = open_late(&stores), if !is_open => Err(unfit),
        };
        tracing::info!("stopping");
        stop.cancel();
        reason
    };
    let ((), reason) = tokio::join!(server, watch);
    // What is left in the outboxes is safe there, for another origin or the next start.
    app.counts.totals.refresh_changed().await;
    reason
}

/// Ends only if the database turns out not to fit this origin.
async fn open_late(stores: &Stores) -> anyhow::Result<Infallible> {
    while stores.open_database().await?.is_err() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    std::future::pending().await
}
