//! The promises, as rules for what each call may see.
//!
//! A write that got no 200 may have been applied, at any time after it was made. So the rules ask whether an answer
//! was possible, given all the writes.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use seawall_shared::freshness::{COUNT, ITEM};
use seawall_shared::ids::{Subject, User};
use seawall_shared::register::Value;

use super::history::{Answer, Call, Deed, History, Violation, verb};
use super::site::{Shape, VALUES};
use super::traffic::EDGE_MARGIN_MS;
use crate::likes::Said;
use crate::model::{PROMPT_US, Tally};

const LONGEST_CALL_MS: u64 = 4_000;
/// After a fault, calls may still be refused and own likes may lag for this long.
const RECOVERY_MS: u64 = 5_000;
/// The default of `source_lag`, by which an item may trail beyond its age.
const SOURCE_LAG_MS: u64 = 500;
/// Ages are whole milliseconds of several clocks.
const ROUNDING_MS: u64 = 5;
/// A click that is answered this soon, with every tier up, wins over an earlier one from a clock that is ahead.
const PROMPT_MS: u64 = 50;

pub struct Writes<'a> {
    history: &'a History,
    skews_ms: &'a [i64],
    /// The most by which two origins' clocks differ.
    skew_ms: u64,
    /// Each user's, in the order in which they were made.
    clicks: BTreeMap<&'a Subject, BTreeMap<&'a User, Vec<&'a Call>>>,
}

pub fn check(history: &History, shape: &Shape) -> Result<(), Violation> {
    if let Some(panic) = &history.panic {
        return Err(Violation::new("stays up", None, panic));
    }
    let writes = Writes::new(history, shape);
    history.calls.iter().try_for_each(|call| writes.check(call))
}

impl<'a> Writes<'a> {
    pub fn new(history: &'a History, shape: &'a Shape) -> Self {
        let mut clicks = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for call in &history.calls {
            if let Deed::Click { user, .. } = &call.deed {
                clicks.entry(&call.subject).or_default().entry(user).or_default().push(call);
            }
        }
        let skews_ms = &shape.skews_ms[..];
        let skew_ms = skews_ms.iter().max().unwrap().abs_diff(*skews_ms.iter().min().unwrap());
        Self { history, clicks, skews_ms, skew_ms }
    }

    pub fn pairs(&self) -> Vec<(Subject, User)> {
        let pairs = self.clicks.iter().flat_map(|(subject, users)| users.keys().map(move |user| (*subject, *user)));
        pairs.map(|(subject, user)| (subject.clone(), user.clone())).collect()
    }

    /// Whether a user's register can have said something that fits at some moment of a time.
    pub fn allows(&self, subject: &Subject, user: &User, fits: impl Fn(Said) -> bool, time: &Range<u64>) -> bool {
        let clicks = self.clicks.get(subject).and_then(|users| users.get(user)).map_or(&[][..], Vec::as_slice);
        let is_done = |call: &&&Call| call.seen().is_some() && call.time.end < time.start;
        let stands = |(index, click): (usize, &&Call)| {
            matches!(click.deed, Deed::Click { said, .. } if fits(said))
                && click.time.start <= time.end
                && !clicks[index + 1..].iter().filter(is_done).any(|later| self.must_win(later, click, clicks))
        };
        (fits(None) && !clicks.iter().any(|click| is_done(&click))) || clicks.iter().enumerate().rev().any(stands)
    }

    fn must_win(&self, later: &Call, earlier: &Call, clicks: &[&Call]) -> bool {
        let is_through_edge = |call: &Call| matches!(call.deed, Deed::Click { through_edge: true, .. });
        let is_met = earlier.seen().is_some()
            && later.time.end - later.time.start < PROMPT_MS
            && self.is_calm(earlier.time.start..later.time.end)
            && !clicks.iter().any(|other| self.seems_to_overtake(other, later));
        let by_clocks_ms = if is_met { 0 } else { self.skew_ms };
        // A click that was given up in an edge is dated a little late.
        let by_edge_ms = if is_through_edge(earlier) && earlier.seen().is_none() { EDGE_MARGIN_MS } else { 0 };
        let dated_ms = if earlier.seen().is_some() && is_through_edge(earlier) {
            earlier.time.end.min(earlier.time.start + EDGE_MARGIN_MS)
        } else {
            earlier.time.start
        };
        // One that is restamped over a click from a clock that is ahead takes that click's date.
        let may_be_overridden = |other: &&&Call| {
            !is_met
                && self.skews_ms[other.origin] > self.skews_ms[earlier.origin]
                && other.time.start <= dated_ms + PROMPT_US / 1_000
                && other.time.start < later.time.start
        };
        let dated_ms = clicks.iter().filter(may_be_overridden).map(|other| other.time.start).fold(dated_ms, u64::max);
        later.time.start
            >= dated_ms + by_clocks_ms + by_edge_ms + u64::from(by_clocks_ms + by_edge_ms > 0) * ROUNDING_MS
    }

    /// Whether another origin's clock may have stamped an earlier click just as if it had come during this one.
    fn seems_to_overtake(&self, earlier: &Call, click: &Call) -> bool {
        let lead_ms = self.skews_ms[earlier.origin] - self.skews_ms[click.origin];
        let stamped = [earlier.time.start, earlier.time.end].map(|ms| ms.saturating_add_signed(lead_ms));
        let (start, waited) = (click.time.start, click.time.end - click.time.start + 1);
        earlier.time.start <= start && lead_ms > 0 && stamped[1] + 1 >= start && stamped[0] <= start + 2 * waited
    }

    fn is_calm(&self, time: Range<u64>) -> bool {
        self.history.outages.iter().all(|outage| time.end < outage.start || time.start > outage.end + RECOVERY_MS)
    }

    /// How many users can have said something that fits.
    fn counts(&self, subject: &Subject, fits: impl Fn(Said) -> bool, time: &Range<u64>) -> RangeInclusive<u64> {
        let users = || self.clicks.get(subject).into_iter().flat_map(BTreeMap::keys);
        let crowd = self.history.crowd.iter().filter(|(crowded, _)| crowded == subject && fits(Some(Value::PLAIN)));
        let crowd = crowd.map(|(_, likes)| likes).sum::<u64>();
        let sure = users().filter(|user| !self.allows(subject, user, |said| !fits(said), time)).count() as u64;
        let possible = users().filter(|user| self.allows(subject, user, &fits, time)).count() as u64;
        crowd + sure..=crowd + possible
    }

    /// An item has no version, so a write that got no 200 may land after any other.
    fn allows_item(&self, subject: &Subject, number: u64, time: &Range<u64>) -> bool {
        let writes = self.history.calls.iter().filter(|call| call.subject == *subject);
        let writes = Vec::from_iter(
            writes.filter_map(|call| if let Deed::WriteItem(it) = call.deed { Some((it, call)) } else { None }),
        );
        let is_replaced =
            writes.iter().any(|(it, call)| *it > number && call.seen().is_some() && call.time.end < time.start);
        match writes.iter().find(|(written, _)| *written == number) {
            Some((_, call)) => call.time.start <= time.end && (call.seen().is_none() || !is_replaced),
            None => number == 0 && !is_replaced,
        }
    }

    fn check(&self, call: &Call) -> Result<(), Violation> {
        let ensure = |holds: bool, rule, detail: &dyn std::fmt::Display| {
            holds.then_some(()).ok_or_else(|| Violation::by(call, rule, detail))
        };
        let (Call { subject, time, deed, .. }, is_calm) = (call, self.is_calm(call.time.clone()));
        let is_frozen = self.history.freezes.iter().any(|freeze| time.start <= freeze.end && freeze.start <= time.end);
        ensure(is_frozen || time.end - time.start <= LONGEST_CALL_MS, "no hang", &"a call took too long")?;
        // Where clocks differ, a click that was late may be refused.
        let may_be_refused = !is_calm || (self.skew_ms > 0 && matches!(deed, Deed::Click { through_edge: true, .. }));
        ensure(
            may_be_refused || !matches!(call.answer, Answer::Refused(_)),
            "stays up",
            &"a call was refused with every tier up",
        )?;
        let Some(seen) = call.seen() else { return Ok(()) };

        // A fresh value was true as late as its age says, and a stale one was true once.
        let (rule, lag_ms) = if *deed == Deed::ReadItem { (ITEM, SOURCE_LAG_MS) } else { (COUNT, 0) };
        let since_ms =
            if rule.is_fresh(seen.age_ms) { time.start.saturating_sub(seen.age_ms + lag_ms + ROUNDING_MS) } else { 0 };
        let lately = since_ms..time.end;
        ensure(!is_calm || rule.is_fresh(seen.age_ms), "stays up", &"a value was stale with every tier up")?;
        if let Some(number) = seen.number {
            ensure(self.allows_item(subject, number, &lately), "fresh items", &"it was not so then")?;
        }
        if let Some(tally) = &seen.tally {
            let counts = self.counts(subject, |said| said.is_some(), &lately);
            ensure(counts.contains(&tally.count()), "fresh counts", &format_args!("the count was in {counts:?}"))?;
            let mut whole = Tally::default();
            for value in VALUES {
                let users = tally.amount(value.reaction().into()) / u64::from(value.amount());
                let counts = self.counts(subject, |said| said == Some(value), &lately);
                let detail = format_args!("those who say {} were in {counts:?}", verb(Some(value)));
                ensure(counts.contains(&users), "fresh counts", &detail)?;
                whole.add_likes(value, users as i64);
            }
            ensure(whole == *tally, "one reaction", &"a user is under two reactions, or under none")?;
        }

        let (Deed::Click { user, .. } | Deed::ReadOwnLike(user) | Deed::ReadFeed(user)) = deed else { return Ok(()) };
        let Some(own) = seen.own.filter(|_| is_calm) else { return Ok(()) };
        ensure(
            self.allows(subject, user, |said| said == own, time),
            "own likes",
            &"the user's last click is not shown",
        )?;
        let before = time.start..time.start;
        let was_so = |changed: bool| self.allows(subject, user, |said| (said != own) == changed, &before);
        ensure(seen.changed.is_none_or(was_so), "counted once", &"`changed` is wrong")?;
        let is_alone = subject.id.as_str().starts_with("of ")
            && !self.allows(subject, user, |said| said != own, &(time.end + 1..time.end + 1));
        let mut alone = Tally::default();
        alone.change(None, own);
        let agrees = seen.tally.as_ref().is_none_or(|tally| *tally == alone);
        ensure(!is_alone || agrees, "own counts", &"the count lacks the user's own click")
    }
}
