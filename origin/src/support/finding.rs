//! What `seawall doctor` reports, and the steps that its checks of every store share.

use std::time::Duration;

use super::{StoreResult, clock};

/// For each question to a server.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// About the time between a person's two quickest clicks.
const TOLERATED_SKEW_MS: u64 = 100;
const CLOCK_SAMPLES: usize = 3;

pub struct Check {
    pub name: &'static str,
    /// `None` if the servers that it needs cannot be reached, which another check reports.
    pub findings: Option<Vec<Finding>>,
}

pub struct Finding {
    pub severity: Severity,
    pub fact: String,
    pub mend: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// Likes can be lost or refused, or an origin cannot start.
    Problem,
    /// The promises hold, at a cost; or something could not be checked.
    Warning,
}

impl Finding {
    pub fn problem(fact: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { severity: Severity::Problem, fact: fact.into(), mend: mend.into() }
    }

    pub fn warning(fact: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, fact: fact.into(), mend: mend.into() }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}: {}", self.fact, self.mend)
    }
}

/// A managed service may forbid a command, and that is no fault of the deployment.
pub fn or_unchecked(findings: StoreResult<Vec<Finding>>, address: &str) -> Vec<Finding> {
    findings.unwrap_or_else(|error| {
        let mend = "run this again as a user who may ask, or check it in your provider's console";
        vec![Finding::warning(format!("{address} could not be checked: {error}"), mend)]
    })
}

/// Origins stamp likes by their own clocks, and those that all agree with the same stores agree with each other.
///
/// The server read its clock at some moment of the round trip. Only a reading outside that span proves a skew, so a
/// slow network is never taken for one.
pub async fn clock_skew(
    address: &str,
    mut read_ms: impl AsyncFnMut() -> StoreResult<u64>,
) -> StoreResult<Vec<Finding>> {
    let mut proven = (0, "");
    for _ in 0..CLOCK_SAMPLES {
        let (asked_ms, theirs_ms, answered_ms) = (clock::now_ms(), read_ms().await?, clock::now_ms());
        proven = proven.max((theirs_ms.saturating_sub(answered_ms), "ahead of"));
        proven = proven.max((asked_ms.saturating_sub(theirs_ms), "behind"));
    }
    let (skew_ms, direction) = proven;
    let finding = Finding::problem(
        format!("{address} is {skew_ms} ms {direction} this machine, and origins that differ can swap a user's clicks"),
        "run an NTP client, such as chrony, on both machines",
    );
    Ok(Vec::from_iter((skew_ms > TOLERATED_SKEW_MS).then_some(finding)))
}
