//! What every LiveTier must do. A tier may hold nothing, but never something wrong, so each case states what a shared
//! tier answers, and what one answers that holds nothing.

pub mod changed;
pub mod hot;
pub mod items;
pub mod outboxes;
pub mod slices;
pub mod totals;
pub mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::Lane;
use seawall_shared::register::{Register, Value};

use super::{Accepted, Backlog, Fence, Head, Keeper, LiveTier, Member, Offered, Page, Unloaded, Unpublished};
use crate::model::{Change, SliceChanges, Tally};
use crate::support::StoreResult;

/// Makes a test of every case. `$tier` is evaluated for each, in an async function, and must give an empty tier.
macro_rules! suite {
    ($tier:expr) => {
        $crate::live::conformance::suite! { $tier;
            slices: a_batch_is_answered_in_its_order, any_history_merges_to_the_highest_registers,
                a_slice_that_is_not_loaded_takes_only_forced_changes, a_load_goes_page_by_page_behind_its_fence,
                a_slice_that_was_found_empty_is_loaded_by_its_first_changes,
                tickets_follow_a_slice_s_states, any_text_is_a_name;
            upkeep: only_the_very_tombstone_is_forgotten,
                members_come_and_go_while_a_slice_grows, a_like_that_is_forgotten_leaves_the_tally, unloading_keeps_members_and_fences_loads,
                slices_that_came_together_are_swept_by_their_own_last_uses,
                only_what_the_ledger_has_is_swept, a_large_slice_is_walked_whole, a_correction_needs_its_token,
                a_lane_in_use_is_noted;
            outboxes: a_full_outbox_refuses_and_changes_nothing, entries_stay_until_their_lease_has_a_keeper,
                a_lease_runs_out_unless_it_is_renewed, a_mark_follows_what_waits_in_kafka;
            totals: the_highest_ticket_wins_part_by_part, outdating_spares_only_what_was_begun_after_it,
                a_ledger_part_that_comes_late_is_dropped, a_total_expires_unless_it_is_ahead_of_the_ledger;
            changed: whatever_may_change_a_count_is_named, a_change_during_a_round_is_in_the_next,
                the_last_of_a_round_are_left_to_one_origin_for_a_while,
                a_round_is_given_out_in_portions, the_lag_is_that_of_the_oldest_unpublished_change;
            items: one_claim_wins_and_fills, a_value_near_its_end_is_loaded_again, a_lease_ends_unless_it_is_renewed,
                invalidating_and_flushing_drop_values_and_leases, the_filter_excludes_only_what_was_never_written,
                announcements_are_heard;
            hot: origins_hear_each_other, origins_check_in, pins_are_bounded_and_end, copies_are_apart_and_die_on_time;
        }
    };
    ($tier:expr; $($part:ident: $($case:ident),+;)+) => {
        $($(
            #[tokio::test]
            async fn $case() {
                let tier: std::sync::Arc<dyn $crate::live::LiveTier> = $tier;
                $crate::live::conformance::$part::$case(&*tier).await;
            }
        )+)+
    };
}
pub(crate) use suite;

type Tier<'a> = &'a dyn LiveTier;

const LANE: Lane = 3;
const LONG: Duration = Duration::from_secs(60);
const LONG_MS: u64 = 60_000;
/// A version of today's size, whose stamps need all of a double's precision.
const TODAY: u64 = 1_798_000_000_000_000;

/// What a shared tier must answer, and otherwise nothing: `None`, empty, zero or false.
fn held<T: Default>(tier: Tier<'_>, answer: T) -> T {
    either(tier, answer, T::default())
}

fn either<T>(tier: Tier<'_>, if_shared: T, otherwise: T) -> T {
    if tier.is_shared() { if_shared } else { otherwise }
}

#[track_caller]
fn all<T>(results: Vec<StoreResult<T>>) -> Vec<T> {
    results.into_iter().collect::<StoreResult<_>>().unwrap()
}

#[track_caller]
fn one<T>(results: Vec<StoreResult<T>>) -> T {
    assert_eq!(results.len(), 1);
    all(results).remove(0)
}

async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), wait).await.unwrap();
}

fn post(id: impl ToString) -> Subject {
    Subject::parse("posts", &id.to_string()).unwrap()
}

/// Users of one lane, every third of them a visitor.
fn users(tier: Tier<'_>, lane: Lane, count: usize) -> Vec<User> {
    let everyone = (0u32..).map(|number| User::parse(&format!("u{number}"), number % 3 == 0).unwrap());
    everyone.filter(|user| tier.lanes().of_user(user) == lane).take(count).collect()
}

fn like(version: u64) -> Register {
    Register::new(true, TODAY + version)
}

fn unlike(version: u64) -> Register {
    Register::new(false, TODAY + version)
}

fn clap(version: u64, reaction: u8, amount: u8) -> Register {
    like(version).with(Value::new(reaction, amount))
}

fn group_of(subject: &Subject, lane: Lane, members: impl IntoIterator<Item = (User, Register)>) -> SliceChanges {
    let changes = members.into_iter().map(|(user, register)| Change { user, register, at_us: 7 }).collect();
    SliceChanges { subject: subject.clone(), lane, changes }
}

/// A change for each of the first users of [`LANE`].
fn group(tier: Tier<'_>, subject: &Subject, registers: &[Register]) -> SliceChanges {
    group_of(subject, LANE, users(tier, LANE, registers.len()).into_iter().zip(registers.iter().copied()))
}

fn tally(registers: impl IntoIterator<Item = Register>) -> Tally {
    let mut tally = Tally::default();
    tally.extend(registers);
    tally
}

fn members_of(group: &SliceChanges) -> BTreeMap<User, Register> {
    group.changes.iter().map(|change| (change.user.clone(), change.register)).collect()
}

/// A tier that holds nothing gives no fence, and must refuse the one that is made up here.
async fn open(tier: Tier<'_>, group: &SliceChanges) -> Fence {
    let fence = one(tier.open(&[group.slice()]).await);
    assert_eq!(fence.is_some(), tier.is_shared());
    fence.unwrap_or(Fence { token: "none".into(), cursor: String::new() })
}

async fn load_page(tier: Tier<'_>, rows: &SliceChanges, fence: &Fence, next: Option<&str>) -> bool {
    one(tier.load(&[Page { rows: rows.clone(), fence: fence.clone(), next: next.map(Into::into) }]).await)
}

async fn load(tier: Tier<'_>, rows: &SliceChanges) {
    assert_eq!(load_page(tier, rows, &open(tier, rows).await, None).await, tier.is_shared());
}

async fn accept(tier: Tier<'_>, group: &SliceChanges, force: bool) -> Option<Accepted> {
    one(tier.accept(std::slice::from_ref(group), &Unloaded { force, ..Unloaded::default() }, u64::MAX).await).taken()
}

/// Empties [`LANE`]'s outbox, and returns what it held.
async fn relay(tier: Tier<'_>, keeper: Keeper) -> Vec<SliceChanges> {
    let (leases, groups) = tier.take(&[LANE], 1_000_000, LONG).await;
    assert_eq!(tier.release(&leases, Some(keeper)).await, held(tier, vec![true]));
    groups
}

/// Waits until a round of [`LANE`]'s changed subjects has begun.
async fn next_round(tier: Tier<'_>, most: usize) -> Unpublished {
    let mut round = Unpublished::default();
    until(async || {
        round = one(tier.unpublished(&[LANE], most).await);
        !tier.is_shared() || !round.subjects.is_empty()
    })
    .await;
    round
}

async fn backlog(tier: Tier<'_>) -> Backlog {
    one(tier.backlogs(&[LANE]).await)
}

/// Waits until [`LANE`]'s clock has left the present millisecond.
async fn tick(tier: Tier<'_>) {
    let start_ms = backlog(tier).await.now_ms;
    until(async || !tier.is_shared() || backlog(tier).await.now_ms > start_ms).await;
}

async fn head(tier: Tier<'_>, subject: &Subject) -> Head {
    one(tier.heads(&[(subject, LANE)]).await).0
}

fn loaded(tier: Tier<'_>, registers: impl IntoIterator<Item = Register>) -> Head {
    either(tier, Head::Loaded(tally(registers)), Head::InLedger)
}

fn unknown(tier: Tier<'_>, since_ms: u64) -> Head {
    either(tier, Head::Unknown { since_ms }, Head::InLedger)
}

/// What the tier has for each of a group's users.
async fn members(tier: Tier<'_>, group: &SliceChanges) -> Vec<Member> {
    let pairs: Vec<_> = group.changes.iter().map(|change| (group.subject.clone(), change.user.clone())).collect();
    all(tier.members(&pairs).await)
}

fn member(tier: Tier<'_>, register: impl Into<Option<Register>>, loaded: bool) -> Member {
    held(tier, Member { register: register.into(), loaded })
}

/// Names that would do harm if they were read as a key's tag, a pattern, Lua, a number or a separator.
fn awkward_names() -> Vec<String> {
    let names =
        ["a", "a:b", "{1}", "}{", "*", "]]'\"\\", "%d%s", " a ", "0", "00", "1e3", "-1", "loaded", "r0", "Ａ🙂"];
    names.map(String::from).into_iter().chain(["x".repeat(128)]).collect()
}
