//! The demo's calls to its origin, which never leave this machine.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::config::Config;

const REPLY_PATIENCE: Duration = Duration::from_secs(5);
const START_PATIENCE: Duration = Duration::from_secs(60);

pub struct Client {
    pub url: String,
    pub admin_url: String,
    pub admin_token: String,
    service_token: String,
    http: reqwest::Client,
}

pub fn local_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

impl Client {
    pub fn new(Config { server, auth, .. }: &Config) -> anyhow::Result<Self> {
        ensure!(server.demo, "server.demo is off, and made-up likes are only for a demo");
        crate::support::prepare_tls();
        // With no certificates to trust, it starts on a machine that has none.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(REPLY_PATIENCE).build()?;
        Ok(Self {
            url: local_url(server.listen.port()),
            admin_url: local_url(server.admin_listen.port()),
            admin_token: auth.admin_tokens.first().context("auth.admin_tokens is empty")?.token.expose().into(),
            service_token: auth.service_tokens.first().context("auth.service_tokens is empty")?.token.expose().into(),
            http,
        })
    }

    pub async fn until_ready(&self) -> anyhow::Result<()> {
        let started_at = Instant::now();
        while let Err(error) = send(self.http.get(format!("{}/readyz", self.url))).await {
            ensure!(started_at.elapsed() < START_PATIENCE, "the origin did not become ready: {error:#}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    pub async fn admin_get(&self, path: &str) -> anyhow::Result<Value> {
        send(self.http.get(format!("{}{path}", self.admin_url)).bearer_auth(&self.admin_token)).await
    }

    /// `url` is the origin's, or that of an edge in front of it.
    pub async fn has_post(&self, url: &str, id: &str) -> reqwest::Result<bool> {
        let reply = self.http.get(format!("{url}/v1/items/posts/{id}")).send().await?;
        if reply.status() == reqwest::StatusCode::NOT_FOUND {
            return Ok(false);
        }
        reply.error_for_status()?.bytes().await.map(|_| true)
    }

    pub async fn put_post(&self, id: &str, post: Value) -> anyhow::Result<()> {
        let request = self.http.put(format!("{}/admin/items/posts/{id}", self.admin_url));
        send(request.bearer_auth(&self.admin_token).body(post.to_string())).await.map(drop)
    }

    /// Returns how many of the likes were accepted.
    pub async fn like(&self, id: &str, users: impl Iterator<Item = String>) -> anyhow::Result<u32> {
        let ops: Vec<_> = users.map(|user| json!({ "ns": "posts", "id": id, "user": user, "liked": true })).collect();
        let request = self.http.post(format!("{}/v1/batch/likes", self.url)).bearer_auth(&self.service_token);
        let reply = send(request.body(json!({ "ops": ops }).to_string())).await?;
        Ok(reply["results"].as_array().into_iter().flatten().map(|result| u32::from(result["liked"] == true)).sum())
    }
}

async fn send(request: RequestBuilder) -> anyhow::Result<Value> {
    let reply = request.send().await?;
    let status = reply.status();
    let body: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
    if !status.is_success() {
        bail!("{status}: {}", body["detail"].as_str().unwrap_or("no cause was given"));
    }
    Ok(body)
}
