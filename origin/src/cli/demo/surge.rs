//! The readers and likers of one viral post.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until};

use super::client::{Client, local_url};
use super::seed;

const SECONDS: u64 = 45;
const RATE: u32 = 3_000;
const LIKES_PER_READ: f64 = 0.1;
/// `wrangler dev` carries too few requests to make a key hot, so most reads go straight to the origin.
const EDGE_SHARE: f64 = 0.1;
const READS_AT_ONCE: usize = 16;
const TICK: Duration = Duration::from_millis(20);
const RAMP: Duration = Duration::from_secs(8);
/// What the servers cannot take within this time is left out, and never queued.
const MOST_DELAY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Surge {
    /// For how long, up to 300
    #[arg(long, default_value_t = SECONDS, value_parser = value_parser!(u64).range(1..=300), value_name = "N")]
    seconds: u64,
    /// Reads a second, up to 10000, with a like for every tenth
    #[arg(long, default_value_t = RATE, value_parser = value_parser!(u32).range(1..=10_000), value_name = "N")]
    rate: u32,
    /// For `./x surge`: the port of a local edge, which gets a share of the reads
    #[arg(long, hide = true)]
    edge_port: Option<u16>,
}

impl Default for Surge {
    fn default() -> Self {
        Self { seconds: SECONDS, rate: RATE, edge_port: None }
    }
}

impl Surge {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let post = seed::posts()?.into_iter().next().context("the demo has no posts")?;
        let (edge, rate, seconds) = (self.edge_port.map(local_url), f64::from(self.rate), self.seconds);
        let (id, feed, admin) = (&post.id, edge.as_ref().unwrap_or(&client.url), &client.admin_url);
        println!("posts/{id} goes viral for {seconds} s. Watch {feed}/demo and {admin}/\n");

        let crowd = Crowd::new(client, id, Duration::from_secs(seconds));
        let edge_rate = edge.as_ref().map_or(0.0, |_| rate * EDGE_SHARE);
        let (.., mut was_promoted) = tokio::join!(
            crowd.read(&client.url, rate - edge_rate),
            OptionFuture::from(edge.as_ref().map(|edge| crowd.read(edge, edge_rate))),
            crowd.like(rate * LIKES_PER_READ),
            crowd.report_until_the_end(),
        );
        was_promoted |= crowd.report().await;
        let outcome = if was_promoted {
            "The post is demoted once it has stayed quiet for hot.cool_down."
        } else {
            "Its reads never reached hot.threshold: raise --rate, or free this machine's CPU."
        };
        println!("\nThe surge is over. {outcome}");
        Ok(())
    }
}

struct Crowd<'a> {
    client: &'a Client,
    id: &'a str,
    start: Instant,
    end: Instant,
    reads: Cell<u32>,
    likes: Cell<u32>,
    failures: Cell<u32>,
}

impl<'a> Crowd<'a> {
    fn new(client: &'a Client, id: &'a str, length: Duration) -> Self {
        let start = Instant::now();
        Self { client, id, start, end: start + length, reads: 0.into(), likes: 0.into(), failures: 0.into() }
    }

    async fn read(&self, url: &str, rate: f64) {
        let read = async |_| match self.client.has_post(url, self.id).await {
            Ok(true) => self.reads.update(|reads| reads + 1),
            _ => self.failures.update(|failures| failures + 1),
        };
        let send = async |count: u32| {
            stream::iter(0..count).take_until(sleep_until(self.end)).for_each_concurrent(READS_AT_ONCE, &read).await;
        };
        self.pace(rate, send).await;
    }

    async fn like(&self, rate: f64) {
        let send = async |count: u32| {
            let fans = (0..count).map(|_| format!("fan-{:016x}", fastrand::u64(..)));
            let accepted = self.client.like(self.id, fans).await.unwrap_or(0);
            self.likes.update(|likes| likes + accepted);
            self.failures.update(|failures| failures + count.saturating_sub(accepted));
        };
        self.pace(rate, send).await;
    }

    /// Builds up to `rate` a second, and has `send` make as many calls as are due.
    async fn pace(&self, rate: f64, send: impl AsyncFn(u32)) {
        let (ramp, mut last, mut due) = (RAMP.min((self.end - self.start) / 4), self.start, 0.0);
        while Instant::now() < self.end {
            sleep_until(last + TICK).await;
            let passed = std::mem::replace(&mut last, Instant::now()).elapsed().min(MOST_DELAY);
            due += rate * self.start.elapsed().div_duration_f64(ramp).min(1.0) * passed.as_secs_f64();
            if due >= 1.0 {
                send(due as u32).await;
                due = due.fract();
            }
        }
    }

    async fn report_until_the_end(&self) -> bool {
        let (pause, mut was_promoted) = (Duration::from_secs(1), false);
        while Instant::now() + pause < self.end {
            sleep(pause).await;
            was_promoted |= self.report().await;
        }
        was_promoted
    }

    /// Prints a line, and says whether the post is promoted. Stopping servers is part of the demo, so it never fails.
    async fn report(&self) -> bool {
        let listed = self.client.admin_get("/admin/hot").await.unwrap_or_default();
        let hot =
            listed["keys"].as_array().into_iter().flatten().find(|key| key["ns"] == "posts" && key["id"] == self.id);
        let state = match hot.map(|hot| hot["replicas"].as_u64()) {
            None => "not promoted".to_owned(),
            Some(Some(copies @ 1..)) => format!("promoted, with {copies} copies in Redis"),
            Some(_) => "promoted".to_owned(),
        };
        let [reads, likes, failures] = [&self.reads, &self.likes, &self.failures].map(Cell::get);
        println!("{reads:7} reads {likes:7} likes {failures:7} failures   {state}");
        hot.is_some()
    }
}
