//! The line of a CSV file that names its columns, and so shows its separator.

use csv::StringRecord;

use super::Column;
use crate::transfer::Namespaces;

const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Header {
    pub separator: u8,
    /// Up to the last column that has a name.
    names: Vec<String>,
    /// With the unnamed ones at the end.
    pub cells: usize,
    pub places: [Option<usize>; Column::ALL.len()],
    /// Written as `ns, id, user`, so the spaces around every cell are only layout.
    pub is_padded: bool,
}

impl Header {
    /// `None` for a line that does not name both `ns` and `id`.
    pub fn find(line: &str) -> Result<Option<Self>, String> {
        for separator in SEPARATORS {
            let cells = split(line, separator);
            let mut names: Vec<_> = cells.iter().map(unpadded).collect();
            let has = |wanted: Column| names.iter().any(|name| Column::named(name) == Some(wanted));
            if has(Column::Ns) && has(Column::Id) {
                while names.pop_if(|name| name.is_empty()).is_some() {}
                let is_padded = cells.iter().take(names.len()).skip(1).all(|cell| cell.starts_with(' '));
                return Ok(Some(Self { separator, places: places_of(&names)?, names, cells: cells.len(), is_padded }));
            }
        }
        Ok(None)
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    pub fn unknown_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| Column::named(name).is_none())
    }

    /// Whether this row is the header again, as where two files were joined.
    pub fn is_repeated_by(&self, row: &StringRecord) -> bool {
        row.len() >= self.width()
            && self.names.iter().zip(row).all(|(name, cell)| name.eq_ignore_ascii_case(cell.trim()))
    }

    /// Whether a line that is about to be passed over has a declared namespace and an id in their places.
    pub fn could_be_row(&self, line: &str, namespaces: &Namespaces) -> bool {
        let cells: Vec<_> = line.split(char::from(self.separator)).map(|cell| cell.trim_matches(['"', ' '])).collect();
        let cell = |column: Column| self.places[column as usize].and_then(|place| cells.get(place)).unwrap_or(&"");
        namespaces.contains_key(cell(Column::Ns).to_ascii_lowercase().as_str()) && !cell(Column::Id).is_empty()
    }
}

/// Which of `ns` and `id` is missing from a line that otherwise looks like a header.
pub fn lacks(line: &str) -> Option<Column> {
    let cells = line.split(SEPARATORS.map(char::from));
    let named: Vec<_> = cells.filter_map(|cell| Column::named(&unpadded(cell))).collect();
    [Column::Ns, Column::Id].into_iter().find(|column| !named.is_empty() && !named.contains(column))
}

/// A cell without the spaces around it, and without the quotes that those spaces hid from the CSV reader.
pub fn unpadded(cell: &str) -> String {
    let cell = cell.trim();
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => cell.to_owned(),
    }
}

fn split(line: &str, separator: u8) -> StringRecord {
    let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).from_reader(line.as_bytes());
    reader.into_records().next().and_then(Result::ok).unwrap_or_default()
}

fn places_of(names: &[String]) -> Result<[Option<usize>; Column::ALL.len()], String> {
    let mut places = [None; Column::ALL.len()];
    for (place, name) in names.iter().enumerate() {
        if let Some(column) = Column::named(name)
            && places[column as usize].replace(place).is_some()
        {
            return Err(format!("two columns are called {}; rename the one that is not meant", column.name()));
        }
    }
    match (places[Column::User as usize], places[Column::Count as usize]) {
        (None, None) => Err("the header needs a column called user, for likes, or count, for totals".into()),
        (Some(_), Some(_)) => Err("the header has both user and count; rename the one that is not meant".into()),
        _ => Ok(places),
    }
}
