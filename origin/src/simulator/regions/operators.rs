//! Imports and moderation in any region, and the clicks that they race.

use seawall_shared::ids::{Subject, User};
use seawall_shared::register::Register;

use crate::commit::Cause;
use crate::jobs::Call;
use crate::model::{Change, Via};
use crate::simulator::history::Deed;
use crate::simulator::pause;
use crate::simulator::site::{Site, post};
use crate::simulator::traffic::{call, user};
use crate::support::clock;
use crate::support::simulation::elapsed_ms;

/// The subjects that get merged into each other.
pub fn pages() -> [Subject; 4] {
    ["page0", "page1", "page2", "page3"].map(post)
}

/// The users who get banned and erased.
pub fn bots() -> [User; 2] {
    ["bot0", "bot1"].map(user)
}

pub async fn act(site: &Site) {
    pause(1..400).await;
    let (origin, page, bot) =
        (site.any_origin(), fastrand::choice(pages()).unwrap(), fastrand::choice(bots()).unwrap());
    let (core, value) = (&origin.app.core, *fastrand::choice(site.shape.values()).unwrap());
    let click = |user, said| call(site, origin.clone(), &page, Deed::Click { user, said, through_edge: false });
    let start = async |call: Call| {
        let described = call.to_string();
        site.history.note(format!("{described}: {:?}", origin.ask(core.jobs.start(call)).await));
    };
    match fastrand::u8(..16) {
        0..4 => _ = click(user(format!("fan{}", elapsed_ms())), Some(value)).await,
        4..8 => _ = click(bot, (fastrand::u8(..4) > 0).then_some(value)).await,
        8 | 9 => {
            let like = Change { user: bot, register: Register::saying(Some(value), 1), at_us: clock::now_us() };
            origin.ask(core.committer.commit_rows(&[(page, like)], Cause::Import)).await;
        }
        10 => _ = origin.ask(core.committer.commit_bases(&[(page, fastrand::u64(..3) * 100)], Via::Import)).await,
        11 | 12 => start(Call::Merge { alias: page, into: fastrand::choice(pages()).unwrap() }).await,
        13 => start(Call::Ban(bot)).await,
        14 => {
            site.history.note(format!("lift {}: {:?}", bot.name(), origin.ask(core.facts.set_ban(&bot, false)).await))
        }
        _ => start(Call::Erase(bot)).await,
    }
}
