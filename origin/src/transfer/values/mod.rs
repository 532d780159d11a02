//! The spellings of one cell.

pub mod addresses;
pub mod counts;
mod date_order;
pub mod names;
pub mod times;

pub use date_order::{DateOrder, OrderEvidence};

/// A regular expression that is compiled at its first use.
macro_rules! pattern {
    ($name:ident, $text:expr) => {
        static $name: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($text).expect("the pattern is a constant"));
    };
}
use pattern;

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
