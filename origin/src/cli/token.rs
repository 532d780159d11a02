//! `seawall token`

use std::time::Duration;

use anyhow::Context;
use humantime_serde::re::humantime::parse_duration;
use seawall_shared::ids::User;
use seawall_shared::token::Secret;
use serde_json::json;

use crate::config::Config;
use crate::support::clock;

#[derive(clap::Args)]
pub struct Options {
    /// The user's id, as your site knows it
    user: String,
    /// How long the token is good for, such as 10m or 30d
    #[arg(long, default_value = "1h", value_parser = parse_duration, value_name = "TIME")]
    ttl: Duration,
}

pub fn run(config: &Config, Options { user, ttl }: Options) -> anyhow::Result<()> {
    let (auth, user) = (&config.auth, User::parse(&user, false)?);
    let secret = auth.jwt_secrets.first().context("auth.jwt_secrets is empty, so there is nothing to sign with")?;
    let mut claims = json!({ "exp": clock::now_seconds().saturating_add(ttl.as_secs()) });
    claims[auth.user_claim()] = user.name().into();
    for (claim, value) in [("iss", &auth.issuer), ("aud", &auth.audience)] {
        if let Some(value) = value {
            claims[claim] = value.as_str().into();
        }
    }
    println!("{}", Secret::new(secret.expose()).map_err(anyhow::Error::msg)?.sign(&claims));
    Ok(())
}
