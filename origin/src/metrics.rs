//! The counters that requests and background work add to.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

#[derive(Clone)]
pub struct LikeMetrics {
    pub operations: Counter,
    pub acknowledged: Counter,
    /// With 503.
    pub refused: Counter,
    pub committed_directly: Counter,
    pub batch_sizes: Histogram,
    /// These two are its count and its sum, which a histogram does not tell.
    pub batches: Counter,
    pub batched: Counter,
}

impl LikeMetrics {
    fn new() -> Self {
        let [operations, acknowledged, refused, committed_directly, batches, batched] = Default::default();
        let batch_sizes = Histogram::new(exponential_buckets(1.0, 4.0, 8));
        Self { operations, acknowledged, refused, committed_directly, batch_sizes, batches, batched }
    }

    pub fn count_batch(&self, size: usize) {
        self.batch_sizes.observe(size as f64);
        self.batches.inc();
        self.batched.inc_by(size as u64);
    }
}

pub struct Metrics {
    pub likes: LikeMetrics,
    pub edge_like_calls: Counter,
    pub edge_hits: Counter,
    pub relayed: Counter,
    pub kafka_produced: Counter,
    pub kafka_consumed: Counter,
    pub repairs_retired: Counter,
    pub swept: Counter,
    /// By the index that [`Self::count_reply`] gives a status.
    pub replies: [Counter; REPLY_CLASSES.len()],
    pub reply_seconds: Histogram,
}

pub const REPLY_CLASSES: [&str; 6] = ["2xx", "3xx", "429", "4xx", "503", "5xx"];

impl Default for Metrics {
    fn default() -> Self {
        Self {
            likes: LikeMetrics::new(),
            edge_like_calls: Counter::default(),
            edge_hits: Counter::default(),
            relayed: Counter::default(),
            kafka_produced: Counter::default(),
            kafka_consumed: Counter::default(),
            repairs_retired: Counter::default(),
            swept: Counter::default(),
            replies: Default::default(),
            reply_seconds: Histogram::new(exponential_buckets(0.000_25, 4.0, 8)),
        }
    }
}

impl Metrics {
    pub fn count_reply(&self, status: u16) {
        let class = match status {
            ..300 => 0,
            300..400 => 1,
            429 => 2,
            400..500 => 3,
            503 => 4,
            _ => 5,
        };
        self.replies[class].inc();
    }
}
