//! Moving likes and totals in and out as CSV or JSON Lines, and everything from one Ledger to another.
//! `docs/moving-in.md` describes the forms.
//!
//! An import cannot be taken back, so a file is read twice: [`check`] looks at all of it, and only a file with no
//! fault goes on to [`import`].

mod check;
mod compare;
mod copy;
mod export;
mod file;
mod import;
mod output;
mod repeats;
mod rows;
mod spread;
#[cfg(test)]
mod tests;
mod transactions;
mod values;

use std::collections::BTreeMap;

use seawall_shared::ids::Namespace;

pub use self::check::{Checked, check};
pub use self::compare::compare;
pub use self::copy::copy;
pub use self::export::{Content, expected_rows, export};
pub use self::file::{Layout, Renamed, Skip};
pub use self::import::{Imported, import};
pub use self::output::{Format, Output};
pub use self::rows::{Rules, Source};
pub use self::values::DateOrder;
use crate::config::NamespaceConfig;

type Namespaces = BTreeMap<Namespace, NamespaceConfig>;

/// What is wrong with one line of a file, and how to settle it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Fault {
    line: u64,
    cause: String,
}

impl Fault {
    fn new(line: u64, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

/// A file's text for a message: quoted, short, and with nothing that a terminal would obey.
fn shown(text: &str) -> String {
    const MOST_CHARACTERS: usize = 60;
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
