//! Ids and users in CSV, which pass through spreadsheets.
//!
//! An apostrophe *guards* text that a spreadsheet would run as a formula, or that an import would doubt. Text that
//! is such a text after apostrophes of its own gets one more, so taking one away always gives the original.

use std::borrow::Cow;

use super::{is_digits, pattern};

const GUARD: char = '\'';
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const MISSING_VALUES: [&str; 9] = ["NULL", "\\N", "#N/A", "#REF!", "#NAME?", "#VALUE!", "#NUM!", "#DIV/0!", "#ERROR!"];

pattern!(REFORMATTED_NUMBER, r"^(\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d+[.,]0+|\d{1,3}(,\d{3})+)$");

/// The cell that stands for this text.
pub fn guarded(text: &str) -> String {
    // Where the list separator is a semicolon, a spreadsheet starts a new cell at each one, inside quotes too.
    let guard = |part: &str| if is_formula(part) { format!("{GUARD}{part}") } else { part.to_owned() };
    let cell = text.split(';').map(guard).collect::<Vec<_>>().join(";");
    if doubt(cell.trim_start_matches(GUARD)).is_some() { format!("{GUARD}{cell}") } else { cell }
}

/// The text that a cell stands for, or why it is probably not what was meant.
pub fn unguarded(cell: &str) -> Result<Cow<'_, str>, &'static str> {
    // How many programs keep a spreadsheet from dropping leading zeros.
    if let Some(text) = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'))
        && !text.contains('"')
    {
        return Ok(text.into());
    }
    let cell = match doubt(cell.trim_start_matches(GUARD)) {
        Some(cause) => cell.strip_prefix(GUARD).ok_or(cause)?,
        None => cell,
    };
    if !cell.contains(GUARD) {
        return Ok(cell.into());
    }
    let parts = cell.split(';').map(|part| part.strip_prefix(GUARD).filter(|rest| is_formula(rest)).unwrap_or(part));
    Ok(parts.collect::<Vec<_>>().join(";").into())
}

fn is_formula(text: &str) -> bool {
    text.trim_start_matches(|c: char| c == GUARD || c == '"' || c.is_whitespace()).starts_with(FORMULA_STARTS)
}

fn doubt(text: &str) -> Option<&'static str> {
    if text.trim() != text {
        Some("starts or ends with a space; remove it")
    } else if MISSING_VALUES.contains(&text) {
        Some("stands for a missing value; fill it in or remove the row")
    } else if is_reformatted_number(text) {
        Some("looks like a number that a spreadsheet has rewritten; export it again with the column as text")
    } else {
        None
    }
}

fn is_reformatted_number(text: &str) -> bool {
    // The first two tests spare nearly every name the third.
    !is_digits(text) && text.bytes().all(|byte| b"0123456789.,eE+".contains(&byte)) && REFORMATTED_NUMBER.is_match(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn guards_are_pinned() {
        let cells = [
            ("=1+1", "'=1+1"),
            ("@ann", "'@ann"),
            ("'-5", "''-5"),
            ("a;=1", "a;'=1"),
            ("a ", "'a "),
            ("1.2E+18", "'1.2E+18"),
            ("NULL", "'NULL"),
        ];
        for (text, cell) in cells {
            assert_eq!(guarded(text), cell);
            assert_eq!(unguarded(cell).unwrap(), text);
        }
    }

    #[test]
    fn ordinary_names_are_left_alone() {
        for text in ["007", "'tis", "a=b", "1e5", "123e4567", "1.5", "10.0.0.0", "null", "/blog/文章", "a;b"] {
            assert_eq!(guarded(text), text);
            assert_eq!(unguarded(text).unwrap(), text);
        }
        assert_eq!(unguarded("@ann").unwrap(), "@ann");
        assert_eq!(unguarded("=\"007\"").unwrap(), "007");
    }

    #[test]
    fn what_a_spreadsheet_spoiled_is_doubted() {
        for cell in ["1.2E+18", "1,23457E+18", "1E+18", "1.2e18", "42.0", "1,234,567", "#N/A", "\\N", " a", "a\u{a0}"] {
            assert!(unguarded(cell).is_err(), "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4_000, ..crate::support::seeded() })]

        #[test]
        fn any_text_comes_back_and_never_starts_a_formula(text in "([-=+@'\"; .,0a]|1E\\+9|NULL){1,7}") {
            let cell = guarded(&text);
            prop_assert_eq!(unguarded(&cell), Ok(text.into()));
            for part in cell.split(';') {
                prop_assert!(!part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']));
            }
        }
    }
}
