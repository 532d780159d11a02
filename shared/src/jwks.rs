//! When an issuer's published keys are fetched. The last set that could be fetched stays in use while the issuer is
//! away. A token that none of its keys fits waits for the fetch in progress, if there is one; other tokens never wait.

pub const TIMEOUT_MS: u64 = 3_000;
/// A larger document counts as a failed fetch.
pub const DOCUMENT_BYTES: usize = 256 * 1024;
/// From this age the set is fetched again, which is how a withdrawn key goes.
const REFRESH_MS: u64 = 5 * 60_000;
/// The least time between the starts of fetches, since anyone can send a token with an unknown key id.
const GAP_MS: u64 = 5_000;

/// The times are by any one clock.
#[derive(Default)]
pub struct Schedule {
    next_fetch_ms: u64,
    fresh_until_ms: u64,
}

impl Schedule {
    /// Whether a token starts a fetch. `knows_key` says whether a key of the set in use fits the token.
    pub fn is_due(&self, knows_key: bool, now_ms: u64) -> bool {
        now_ms >= self.next_fetch_ms && (!knows_key || now_ms >= self.fresh_until_ms)
    }

    pub fn started(&mut self, now_ms: u64) {
        self.next_fetch_ms = now_ms + GAP_MS;
    }

    pub fn succeeded(&mut self, started_ms: u64) {
        self.fresh_until_ms = started_ms + REFRESH_MS;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_unknown_key_or_an_old_set_is_fetched_but_not_twice_in_five_seconds(
            tokens in prop::collection::vec((prop::sample::select(&[0, 1, 4_999, 5_000, 295_000u64]), any::<[bool; 2]>()), 0..40),
        ) {
            let (mut schedule, mut now_ms, mut asked_ms, mut fetched_ms) = (Schedule::default(), 0, None, None);
            for (pause_ms, [knows_key, issuer_is_up]) in tokens {
                now_ms += pause_ms;
                let is_past = |then_ms: Option<u64>, age_ms| then_ms.is_none_or(|then_ms| now_ms - then_ms >= age_ms);
                let is_due = is_past(asked_ms, 5_000) && (!knows_key || is_past(fetched_ms, 300_000));
                prop_assert_eq!(schedule.is_due(knows_key, now_ms), is_due);
                if is_due {
                    schedule.started(now_ms);
                    asked_ms = Some(now_ms);
                }
                if is_due && issuer_is_up {
                    schedule.succeeded(now_ms);
                    fetched_ms = Some(now_ms);
                }
            }
        }
    }
}
