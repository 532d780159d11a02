//! `seawall demo`: an ordinary origin on SQLite, and a client of its HTTP API that fills it and makes a post go viral.

mod client;
mod folder;
mod seed;
mod surge;
mod terminal;

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use anyhow::Context;
use seawall_shared::token::Secret;
use serde_json::json;

use self::client::Client;
use self::surge::Surge;
use crate::config::Config;

const SAMPLE_TOKEN_SECONDS: i64 = 7 * 24 * 3600;

#[derive(clap::Args)]
pub struct Options {
    /// Where the demo keeps its config and its SQLite file between runs
    #[arg(long, global = true, default_value = ".seawall-demo")]
    dir: PathBuf,
    /// The feed's port, on loopback. The dashboard takes the next one if that is free; 0 picks free ports
    #[arg(long, default_value_t = 8080, value_name = "N")]
    port: u16,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a post go viral in the demo that is running
    Surge {
        #[command(flatten)]
        surge: Surge,
        /// For `./x surge`: the config of the local origin that serves the feed
        #[arg(long, hide = true)]
        origin: Option<PathBuf>,
    },
}

pub async fn run(Options { dir, port, command }: Options) -> anyhow::Result<()> {
    match command {
        None => serve(&dir, port).await,
        Some(Command::Surge { surge, origin }) => {
            let find = async {
                let client = Client::new(&Config::load(&origin.unwrap_or_else(|| dir.join(folder::CONFIG)))?)?;
                client.admin_get("/admin/hot").await.map(|_| client)
            };
            let absent = || format!("no demo is running in {}; start one, or choose another --dir", dir.display());
            surge.run(&find.await.with_context(absent)?).await
        }
    }
}

async fn serve(dir: &Path, port: u16) -> anyhow::Result<()> {
    let _lock = folder::open(dir, port)?;
    let config = Config::load(&dir.join(folder::CONFIG))?;
    super::start_logging(&config.log);
    let (client, token) = (Client::new(&config)?, sample_token(&config)?);
    tokio::select! {
        stopped = super::serve::run(config, None) => stopped,
        Err(error) = host(&client, dir, &token) => Err(error),
    }
}

/// Fills the feed, welcomes the user, and then starts a surge at each press of Enter.
async fn host(client: &Client, dir: &Path, token: &str) -> anyhow::Result<Infallible> {
    client.until_ready().await?;
    seed::run(client).await.context("cannot add the demo's posts")?;
    let (enter, dir, Client { url, admin_url, admin_token, .. }) = (terminal::watch_enter(), dir.display(), client);
    let surge = match enter {
        Some(_) => "press Enter".to_owned(),
        None => format!("run `{} demo surge --dir {dir}`", std::env::args_os().next().unwrap_or_default().display()),
    };
    println!(
        "Seawall is ready, with its data in {dir}. Ctrl-C stops it.

  Demo       {url}/demo
  Dashboard  {admin_url}/#token={admin_token}

Like a post as the user alice:

  curl -X PUT -H 'Authorization: Bearer {token}' {url}/v1/likes/posts/hello

To see a post go viral, {surge}."
    );
    let Some(enter) = enter else { return std::future::pending().await };
    loop {
        enter.notified().await;
        Surge::default().run(client).await?;
    }
}

fn sample_token(config: &Config) -> anyhow::Result<String> {
    let secret = config.auth.jwt_secrets.first().context("auth.jwt_secrets is empty")?;
    let claims = json!({ "sub": "alice", "exp": jiff::Timestamp::now().as_second() + SAMPLE_TOKEN_SECONDS });
    Ok(Secret::new(secret.expose()).map_err(anyhow::Error::msg)?.sign(&claims))
}
