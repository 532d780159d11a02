//! `seawall serve`

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::reload::Reloader;
use super::running::Running;
use crate::app::App;
use crate::config::Config;
use crate::http::Server;
use crate::stores::sqlite::Role;
use crate::upgrade::warn_of_leftovers;

pub async fn run(config: Config, reloader: Option<Reloader>) -> anyhow::Result<()> {
    let running = Running::start(&config, Role::Server).await?;
    let app = App::new(config, running.core.clone()).await?;
    let mut background = app.background_work();
    app.core.start_followers(&app.config, &mut background)?;
    if let Some(redis) = &app.config.redis {
        background.spawn(warn_of_leftovers(redis.clone(), app.config.likes.lanes));
    }

    let (stop, feed) = (CancellationToken::new(), app.core.feed.clone());
    let server = Server::bind(&app.config.server)?;
    let (reloads, apps) = watch::channel(app);
    if let Some(reloader) = reloader {
        background.spawn(reloader.run(reloads));
    }
    let server = server.run(apps, stop.clone());
    let watch = async {
        let reason = running.until_stopped(&mut background).await;
        stop.cancel();
        feed.iter().for_each(|feed| feed.close());
        reason
    };
    let ((), reason) = tokio::join!(server, watch);
    // What is left in Redis to relay or publish is safe there, for another origin or the next start.
    reason
}
