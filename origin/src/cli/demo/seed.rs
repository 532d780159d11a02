//! The demo's posts and their first likes.

use anyhow::ensure;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::json;

use super::client::Client;

/// The item in which the demo page finds the ids of its posts.
const FEED: &str = "demo-feed";

#[derive(Deserialize)]
pub struct Post {
    pub id: String,
    likes: u32,
    hue: u16,
    #[serde(flatten)]
    words: Words,
    without_redis: Option<Words>,
}

#[derive(Deserialize)]
struct Words {
    title: String,
    text: String,
}

/// The first is the one that goes viral.
pub fn posts() -> serde_json::Result<Vec<Post>> {
    serde_json::from_str(include_str!("../../../assets/demo/posts.json"))
}

/// Does nothing if an earlier run has finished.
pub async fn run(client: &Client) -> anyhow::Result<()> {
    if client.has_post(&client.url, FEED).await? {
        return Ok(());
    }
    let posts = posts()?;
    try_join_all(posts.iter().map(|post| add(client, post))).await?;
    // Written last, so that a run that was interrupted is repeated.
    let ids: Vec<_> = posts.iter().map(|post| &post.id).collect();
    client.put_post(FEED, json!({ "posts": ids, "database": "SQLite" })).await
}

async fn add(client: &Client, Post { id, likes, hue, words, without_redis }: &Post) -> anyhow::Result<()> {
    let Words { title, text } = without_redis.as_ref().unwrap_or(words);
    let ((), accepted) = tokio::try_join!(
        client.put_post(id, json!({ "hue": hue, "title": title, "text": text })),
        client.like(id, (0..*likes).map(|index| format!("sample-{index}"))),
    )?;
    ensure!(accepted == *likes, "only {accepted} of the {likes} likes of {id} were accepted");
    Ok(())
}
