//! A page of counts together with one viewer's own likes, which must agree.

use seawall_shared::ids::{Subject, User};
use seawall_shared::problem::Problem;
use seawall_shared::register::Register;

use super::{OwnLikes, Said};
use crate::cache::Aged;
use crate::counts::{Counts, Total};
use crate::support::clock;

/// A like is stamped up to a caller's wait before it is stored, and perhaps by a clock that is behind.
const MARGIN_MS: u64 = 3_000;

pub async fn read_feed(
    counts: &Counts,
    own_likes: &OwnLikes,
    subjects: &[Subject],
    viewer: &User,
) -> (Vec<Result<Aged<Total>, Problem>>, Vec<Option<Said>>) {
    let subjects = counts.facts.aliases().resolve_all(subjects);
    let (mut totals, registers) = tokio::join!(counts.read(&subjects), own_likes.of_page(&subjects, viewer));

    let now_ms = clock::now_ms();
    let may_lack_click = subjects.iter().zip(&mut totals).zip(&registers).filter_map(|((subject, total), register)| {
        let (total, clicked_ms) = (total.as_mut().ok()?, register.as_ref().ok()?.as_ref()?.version() / 1_000);
        (clicked_ms + total.age_ms + MARGIN_MS > now_ms).then_some((subject, total))
    });
    let may_lack_click: Vec<_> = may_lack_click.collect();
    if !may_lack_click.is_empty() {
        counts.bring_up_to_date(own_likes.live.lanes().of_user(viewer), may_lack_click).await;
    }
    (totals, registers.into_iter().map(|register| Some(register.ok()?.and_then(Register::said))).collect())
}
