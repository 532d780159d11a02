//! What every Ledger must do. A store runs it all with [`suite`].

pub mod counts;
pub mod facts;
pub mod history;
pub mod likes;
pub mod log;
pub mod others;
pub mod queues;
pub mod sums;

use async_trait::async_trait;
use seawall_shared::ids::{Subject, User};
use seawall_shared::lanes::{Lane, Lanes};
use seawall_shared::register::{Register, Value};
use serde::de::DeserializeOwned;

use super::{Ledger, Merged, Merging, Purpose, Queue, Queued, Repairs, StoredCounts, Sum, Summary};
use crate::model::{Change, Slice, SliceChanges, Tally, format, group_by_slice};

/// A Ledger with the default lanes, which is open and whose tables are empty.
#[async_trait]
pub trait Tested: Ledger {
    /// Runs statements behind the Ledger's back.
    async fn tamper(&self, statements: &'static str);
}

/// One test for each case. `$with_ledger` is an `async fn(impl AsyncFnOnce(&dyn Tested))`.
macro_rules! suite {
    ($with_ledger:ident) => {
        $crate::ledger::conformance::suite! {
            $with_ledger,
            likes: the_higher_version_wins_then_the_unlike_then_the_value,
            likes: a_page_is_found_however_much_its_viewer_has_clicked,
            likes: a_merge_tells_what_each_change_met,
            likes: a_waiting_call_is_restamped,
            likes: repeating_a_merge_changes_nothing,
            likes: concurrent_merges_stay_exact,
            likes: a_slice_that_was_wrongly_taken_for_new_keeps_its_likes,
            likes: a_user_counts_once_whether_or_not_a_hint_names_them,
            likes: only_small_slices_come_with_their_rows,
            likes: pages_are_in_byte_order_with_users_before_visitors,
            likes: a_user_s_likes_come_newest_first,
            likes: only_tombstones_that_stand_are_forgotten,
            likes: a_replay_revives_nothing_that_was_forgotten,
            likes: rows_are_selected_by_namespace_and_id,
            likes: only_registers_that_stand_are_removed,
            counts: tallies_are_vectors,
            counts: subjects_are_chosen_and_paged,
            counts: many_changed_subjects_are_paged,
            counts: a_census_finds_damage_and_a_recount_mends_it,
            counts: a_base_is_a_register,
            counts: buckets_follow_the_likes_that_stand,
            sums: the_sum_of_the_higher_revision_stays,
            sums: the_top_includes_bases,
            sums: scores_have_a_top_of_their_own,
            sums: a_window_s_index_is_read_by_stretches,
            facts: a_fact_is_a_register,
            facts: a_fact_is_claimed_once,
            facts: facts_are_paged_by_kind_and_found_when_they_change,
            queues: a_merge_queues_its_repairs_and_roll_ups,
            queues: a_write_whose_repairs_fail_leaves_nothing,
            queues: rows_fall_due_and_are_finished_or_postponed,
            queues: each_queue_keeps_its_own_rows_byte_for_byte,
            queues: a_row_that_cannot_be_read_is_set_aside,
            log: the_log_has_the_winners_in_order,
            log: the_log_has_no_gaps_under_concurrent_merges,
            log: the_log_is_trimmed_from_its_oldest_rows,
            others: items_are_kept_byte_for_byte,
            others: every_record_is_read_once,
            others: a_lease_has_one_holder_until_it_ends,
            others: work_that_is_done_in_turns_starts_only_while_nobody_does_it,
            others: a_job_runs_alone_and_its_last_run_is_kept,
            others: a_queued_job_changes_only_while_it_runs,
            others: origins_check_in,
            others: the_first_start_records_the_shape,
            others: an_empty_batch_is_no_error,
            history: a_random_history_matches_a_model,
        }
    };
    ($with_ledger:ident, $($file:ident: $case:ident,)*) => {$(
        #[tokio::test]
        async fn $case() {
            $with_ledger($crate::ledger::conformance::$file::$case).await;
        }
    )*};
}
pub(crate) use suite;

/// Names that SQL or a collation could mistake, in byte order. The last two swap places in UTF-16.
const AWKWARD: [&str; 16] =
    [" a", "\"", "%", "'); --", "01", "1", "1.0", "?1", "A", "\\", "_", "a", "a ", "á", "\u{ff5e}", "😀"];

/// A change and what it is of.
type Write = (Subject, Change);

fn post(id: &str) -> Subject {
    Subject::parse("posts", id).unwrap()
}

fn user(name: &str) -> User {
    User::parse(name, false).unwrap()
}

fn visitor(name: &str) -> User {
    User::parse(name, true).unwrap()
}

fn lane_of(user: &User) -> Lane {
    Lanes::default().of_user(user)
}

fn slice(id: &str, name: &str) -> Slice {
    (post(id), lane_of(&user(name)))
}

/// Users who share a lane with "ann", in order.
fn neighbours(count: usize) -> Vec<User> {
    let all = (10_000..).map(|number| user(&format!("u{number}")));
    all.filter(|other| lane_of(other) == lane_of(&user("ann"))).take(count).collect()
}

fn like(version: u64) -> Register {
    Register::new(true, version)
}

fn unlike(version: u64) -> Register {
    Register::new(false, version)
}

fn reaction(version: u64, reaction: u8, amount: u8) -> Register {
    like(version).with(Value::new(reaction, amount))
}

/// Its time is 1,000 more than its version, so that one cannot pass for the other.
fn write(id: &str, user: &User, register: Register) -> Write {
    (post(id), Change { user: user.clone(), register, at_us: register.version() + 1_000 })
}

fn by(id: &str, name: &str, register: Register) -> Write {
    write(id, &user(name), register)
}

fn groups(writes: &[Write]) -> Vec<SliceChanges> {
    group_by_slice(writes.iter().map(|(subject, change)| (subject, lane_of(&change.user), change.clone()))).0
}

fn tally(registers: impl IntoIterator<Item = Register>) -> Tally {
    let mut tally = Tally::default();
    tally.extend(registers);
    tally
}

fn summary(likes: i64, revision: u64) -> Summary {
    Summary { sum: Sum { likes, revision }, ..Summary::default() }
}

fn records<T: DeserializeOwned>(rows: &[Queued]) -> Vec<T> {
    rows.iter().flat_map(|row| format::decode_all(&row.records).unwrap()).collect()
}

/// Everything that `page` gives, when each page starts after the last row of the one before.
async fn paged<T>(size: usize, page: impl AsyncFn(Option<&T>, usize) -> Vec<T>) -> Vec<T> {
    let mut all = Vec::new();
    loop {
        let rows = page(all.last(), size).await;
        assert!(rows.len() <= size && all.len() < 100_000, "the pages are too long, or go round");
        let is_last = rows.len() < size;
        all.extend(rows);
        if is_last {
            return all;
        }
    }
}

impl dyn Tested + '_ {
    async fn apply(&self, writes: &[Write]) -> Vec<Merged> {
        self.merge(&groups(writes), Merging { expects_rivals: false, ..Merging::in_background() }).await.unwrap()
    }

    async fn register(&self, id: &str, name: &str) -> Option<Register> {
        self.registers(Purpose::Likes, &[(post(id), user(name))]).await.unwrap()[0]
    }

    async fn stored(&self, id: &str) -> StoredCounts {
        self.counts(Purpose::Counts, &[&post(id)]).await.unwrap().remove(&post(id)).unwrap_or_default()
    }

    async fn store_sum(&self, id: &str, likes: i64, revision: u64) {
        self.store_sums(&[(&post(id), summary(likes, revision))], false).await.unwrap();
    }

    async fn merge_base(&self, subject: &Subject, base: u64, version: u64) {
        self.merge_bases(&[(subject.clone(), base)], version, Repairs::default()).await.unwrap();
    }

    async fn miscounted(&self, subjects: &[Subject]) -> Vec<Slice> {
        let mut slices = self.census(subjects).await.unwrap().miscounted();
        slices.sort();
        slices
    }

    async fn all_due(&self, queue: Queue) -> Vec<Queued> {
        self.due(queue, &Vec::from_iter(Lanes::default().all()), 1_000).await.unwrap()
    }

    async fn forget_up_to(&self, version: u64) {
        self.forget(&groups(&self.tombstones(version, 10_000).await.unwrap())).await.unwrap();
    }
}
