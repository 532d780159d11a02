//! What can go wrong, and for how long.

use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use tokio::time::Instant;

use super::history::{Deed, Violation};
use super::site::{Shape, Site, USUAL_DELAY_MS, post};
use super::traffic::{burst, call, shared_subjects};
use super::{eventually, pause};
use crate::config::Ack;
use crate::ledger::{Purpose, Queue};
use crate::support::clock;
use crate::support::simulation::{Server, elapsed_ms};

/// Enough subjects that a slow Ledger cannot take them in one transaction.
const LONG_TAIL: usize = 64;
const PROGRESS_PATIENCE: Duration = Duration::from_secs(60);

macro_rules! faults {
    ($($fault:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Fault { $($fault,)* }

        impl Fault {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$fault),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$fault => $name,)* }
            }
        }
    };
}

faults! {
    KillOrigin "kill-origin",
    FreezeOrigin "freeze-origin",
    CutOrigin "cut-origin",
    KillStore "kill-store",
    FreezeStore "freeze-store",
    SlowStore "slow-store",
    FlapStore "flap-store",
    DropReplies "drop-replies",
    KillPrimary "kill-primary",
    LagAndKillPrimary "lag-and-kill-primary",
    RestartRedis "restart-redis",
    WipeRedis "wipe-redis",
    LongTail "long-tail",
    LockTable "lock-table",
    LockRow "lock-row",
    SlowRows "slow-rows",
    SplitCommits "split-commits",
    DamageRow "damage-row",
}

impl Fault {
    pub fn fits(self, shape: &Shape) -> bool {
        match self {
            Self::KillPrimary | Self::LagAndKillPrimary => shape.has_replicas,
            // Otherwise these may lose likes that were acknowledged.
            Self::RestartRedis | Self::WipeRedis => {
                shape.primaries > 0 && (shape.ack == Ack::Database || !shape.has_replicas)
            }
            Self::LongTail | Self::DamageRow => shape.primaries > 0,
            Self::SlowRows => shape.queues_likes(),
            _ => true,
        }
    }

    /// Returns when the fault is over. Some stay until the site has shown that it can work round them.
    pub async fn strike(self, site: &Site) -> Result<(), Violation> {
        let start_ms = elapsed_ms();
        site.history.note(format!("{} begins", self.name()));
        let mut result = Ok(());
        match self {
            Self::KillOrigin | Self::FreezeOrigin => self.strike_origin(site).await,
            Self::KillPrimary | Self::LagAndKillPrimary | Self::RestartRedis | Self::WipeRedis => {
                self.lose_writes(site).await
            }
            Self::LongTail => outrun_publishing(site).await,
            Self::LockTable | Self::SplitCommits => self.trouble_writes(site).await,
            Self::LockRow => result = lock_row(site).await,
            Self::SlowRows => result = slow_rows(site).await,
            Self::DamageRow => damage_row(site).await,
            _ => self.strike_store(site).await,
        }
        site.history.note(format!("{} ends", self.name()));
        site.history.change(|history| history.outages.push(start_ms..elapsed_ms()));
        result
    }

    async fn strike_origin(self, site: &Site) {
        let (host, time) = (site.any_origin().host, some_time());
        site.history.note(format!("it strikes origin {}", host.number));
        if self == Self::FreezeOrigin {
            host.freeze(time);
            site.history.change(|history| history.freezes.push(elapsed_ms()..elapsed_ms() + clock::millis(time)));
            return tokio::time::sleep(time).await;
        }
        site.kill_origin(host.number);
        tokio::time::sleep(time).await;
        site.start_origin(host.number).await;
    }

    /// One primary, or the Ledger.
    async fn strike_store(self, site: &Site) {
        let number = fastrand::usize(..site.servers().count());
        let server: &Server = site.servers().nth(number).unwrap();
        site.history.note(
            site.cluster
                .nodes
                .get(number)
                .map_or("it strikes the Ledger".into(), |_| format!("it strikes primary {number}")),
        );
        let flaps = if self == Self::FlapStore { fastrand::u32(3..8) } else { 1 };
        for _ in 0..flaps {
            let time = some_time() * 2 / (flaps + 1);
            match self {
                Self::CutOrigin => server.condition().cut_from = Some(site.any_origin().host.number),
                Self::KillStore => server.kill(),
                Self::SlowStore => server.condition().delay_ms = fastrand::u64(20..700),
                Self::DropReplies => server.condition().loses_one_in = Some(fastrand::u32(3..20)),
                _ => server.condition().frozen_until = Some(Instant::now() + time),
            }
            tokio::time::sleep(time).await;
            server.recover(USUAL_DELAY_MS);
            pause(0..400).await;
        }
    }

    async fn lose_writes(self, site: &Site) {
        let number = fastrand::usize(..site.cluster.nodes.len());
        let node = &site.cluster.nodes[number];
        site.history.note(format!("it strikes primary {number}"));
        if self == Self::WipeRedis {
            return node.wipe();
        }
        node.fall_behind(self != Self::RestartRedis);
        pause(match self {
            Self::LagAndKillPrimary => 500..7_000,
            Self::RestartRedis => 0..2_000,
            _ => 0..5,
        })
        .await;
        node.server.kill();
        site.history.note("it dies");
        // No server comes back, and no replica is promoted, in less time than a look at the lanes takes.
        pause(300..2_000).await;
        node.come_back();
        site.history.note("it is back, with what its replica or its disk had");
        pause(0..1_000).await;
        if site.shape.has_replicas {
            node.catch_replica_up();
        }
    }

    async fn trouble_writes(self, site: &Site) {
        let time = some_time() / 2;
        match self {
            Self::LockTable => site.database.ailments().locked_until = Some(Instant::now() + time),
            _ => site.database.ailments().splits_one_in = Some(fastrand::u32(2..6)),
        }
        tokio::time::sleep(time).await;
        *site.database.ailments() = Default::default();
    }
}

/// From a hiccup to longer than any lease.
fn some_time() -> Duration {
    Duration::from_millis(fastrand::u64(50..5_000))
}

fn long_tail() -> Vec<Subject> {
    (0..LONG_TAIL).map(|number| post(format!("tail{number}"))).collect()
}

/// Changes more counts than a slow Redis lets the origins publish in time, and reads them meanwhile.
async fn outrun_publishing(site: &Site) {
    let subjects = long_tail();
    for origin in site.origins() {
        origin.ask(origin.app.core.counts.read(&subjects)).await;
    }
    site.cluster.nodes.iter().for_each(|node| node.server.condition().delay_ms = 150);
    burst(site, &subjects).await;
    for subject in fastrand::choose_multiple(&subjects, 16) {
        pause(50..200).await;
        call(site, site.any_origin(), subject, Deed::ReadCount).await;
    }
    site.servers().for_each(|server| server.recover(USUAL_DELAY_MS));
}

async fn lock_row(site: &Site) -> Result<(), Violation> {
    let ([locked, ..], table) = (shared_subjects(), if fastrand::u8(..4) == 0 { "subjects" } else { "lane_counts" });
    site.history.note(format!("it holds {} in `{table}`", locked.id));
    site.database.lock(table, &locked);
    pause(200..1_000).await;
    let likes = burst(site, &vec![post("bystander"); 8]).await;
    let result = stored(site, &likes, "a locked row held other subjects back").await;
    pause(0..3_000).await;
    site.database.unlock();
    result
}

async fn slow_rows(site: &Site) -> Result<(), Violation> {
    site.database.ailments().row_time = Duration::from_millis(fastrand::u64(80..120));
    let likes = burst(site, &[long_tail(), long_tail()].concat()).await;
    site.history.note(format!("{} likes are queued", likes.len()));
    let result = stored(site, &likes, "a slow Ledger never got the likes that were queued").await;
    *site.database.ailments() = Default::default();
    result
}

async fn damage_row(site: &Site) {
    let rows = Vec::from_iter(site.shape.lanes.all().map(|lane| (lane, vec![0xff; 3])));
    site.truth.enqueue(if fastrand::u8(..4) == 0 { Queue::RollUps } else { Queue::Repairs }, &rows).await.unwrap();
    pause(500..1_000).await;
}

async fn stored(site: &Site, likes: &[(Subject, User)], otherwise: &str) -> Result<(), Violation> {
    let is_stored = async || !site.truth.registers(Purpose::Likes, likes).await.unwrap().contains(&None);
    eventually(PROGRESS_PATIENCE, is_stored)
        .await
        .then_some(())
        .ok_or_else(|| Violation::new("goes on", None, otherwise))
}
