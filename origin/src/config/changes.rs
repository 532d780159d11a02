//! The `[changes]` section.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use seawall_shared::ids::Namespace;
use seawall_shared::limits::{OPERATIONS_PER_BATCH, SECRET_MIN_BYTES};
use serde::Deserialize;

use super::{HOUR, Secret, secret, section};
use crate::model::ChangeKind;

/// Each costs the Ledger a few small writes a second.
const MOST_FOLLOWERS: usize = 16;
/// As the Standard Webhooks specification has it.
const KEY_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

section!(ChangesConfig {
    #[serde(with = "humantime_serde")]
    retention: Duration = 7 * 24 * HOUR,
    webhooks: Vec<WebhookConfig> = Vec::new(),
    follow: Vec<FollowConfig> = Vec::new(),
    region: Option<String> = None,
});

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    pub url: WebAddress,
    /// Several while one replaces another.
    #[serde(deserialize_with = "secret::list")]
    secret: Vec<Secret>,
    #[serde(default = "only_likes")]
    pub kinds: Vec<ChangeKind>,
    #[serde(default = "usual_batch")]
    pub batch: usize,
}

fn only_likes() -> Vec<ChangeKind> {
    vec![ChangeKind::Like]
}

/// With ids of the usual length, this stays within the 100 kB that many web frameworks take by default.
fn usual_batch() -> usize {
    250
}

impl WebhookConfig {
    pub fn keys(&self) -> anyhow::Result<Vec<Vec<u8>>> {
        let key = |secret: &Secret| STANDARD.decode(secret.expose().strip_prefix("whsec_")?).ok();
        let keys = self.secret.iter().map(|secret| key(secret).filter(|key| KEY_BYTES.contains(&key.len())));
        let keys = keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        keys.context(
            "must be whsec_ and then 24 to 64 bytes in base64, as from `echo whsec_$(openssl rand -base64 32)`",
        )
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FollowConfig {
    pub url: WebAddress,
    pub token: Secret,
}

/// An HTTP or HTTPS URL. All but its scheme, host and port may be a secret, and is never shown.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct WebAddress(Url);

impl WebAddress {
    pub fn expose(&self) -> &str {
        self.0.as_str()
    }

    /// For putting a path after it.
    pub fn base(&self) -> &str {
        self.expose().trim_end_matches('/')
    }
}

impl TryFrom<Secret> for WebAddress {
    type Error = &'static str;

    fn try_from(text: Secret) -> Result<Self, Self::Error> {
        let url = Url::parse(text.expose()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self).ok_or("must be an HTTP(S) URL")
    }
}

impl fmt::Debug for WebAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.origin().ascii_serialization())
    }
}

impl ChangesConfig {
    /// The error starts with the key within the section.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let hooks = Vec::from_iter(self.webhooks.iter().map(|hook| &hook.url));
        for (key, urls) in [("webhooks", hooks), ("follow", self.follow.iter().map(|peer| &peer.url).collect())] {
            ensure!(urls.len() <= MOST_FOLLOWERS, "{key}: at most {MOST_FOLLOWERS} are allowed");
            for (place, url) in urls.iter().enumerate() {
                ensure!(!urls[..place].contains(url), "{key}[{place}].url: is in the list twice");
            }
        }
        for (place, hook) in self.webhooks.iter().enumerate() {
            hook.keys().with_context(|| format!("webhooks[{place}].secret"))?;
            ensure!(!hook.kinds.is_empty(), "webhooks[{place}].kinds: at least one is needed");
            let most = OPERATIONS_PER_BATCH;
            ensure!((1..=most).contains(&hook.batch), "webhooks[{place}].batch: must be from 1 to {most}");
        }
        for (place, FollowConfig { url: WebAddress(url), token }) in self.follow.iter().enumerate() {
            ensure!(url.query().is_none() && url.fragment().is_none(), "follow[{place}].url: must have no ? and no #");
            ensure!(
                token.expose().len() >= SECRET_MIN_BYTES && token.expose().bytes().all(|byte| byte.is_ascii_graphic()),
                "follow[{place}].token: must be one of that region's service tokens, of at least {SECRET_MIN_BYTES} characters"
            );
        }
        ensure!(self.follow.is_empty() || self.region.is_some(), "region: is needed with changes.follow");
        ensure!(
            self.region.iter().all(|name| Namespace::parse(name).is_ok()),
            "region: must be 1 to 32 of the characters a-z, 0-9, _ and -"
        );
        Ok(())
    }
}
