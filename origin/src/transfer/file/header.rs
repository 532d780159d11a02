//! The line of a CSV file that names its columns, and so shows its separator.

use csv::StringRecord;

use super::{Column, Layout};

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
    /// `None` for a line that lacks a column that every file needs.
    pub fn find(line: &str, layout: &Layout<'_>) -> Result<Option<Self>, String> {
        for separator in SEPARATORS {
            let cells = split(line, separator);
            let mut names: Vec<_> = cells.iter().map(unpadded).collect();
            if layout.needed().iter().all(|wanted| names.iter().any(|name| layout.column(name) == Some(*wanted))) {
                while names.pop_if(|name| name.is_empty()).is_some() {}
                let is_padded = cells.iter().take(names.len()).skip(1).all(|cell| cell.starts_with(' '));
                return Ok(Some(Self {
                    separator,
                    places: places_of(&names, layout)?,
                    names,
                    cells: cells.len(),
                    is_padded,
                }));
            }
        }
        Ok(None)
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    pub fn unknown_names(&self) -> impl Iterator<Item = &str> {
        let names = self.names.iter().enumerate();
        names.filter(|(place, _)| !self.places.contains(&Some(*place))).map(|(_, name)| name.as_str())
    }

    /// Whether this row is the header again, as where two files were joined.
    pub fn is_repeated_by(&self, row: &StringRecord) -> bool {
        row.len() >= self.width()
            && self.names.iter().zip(row).all(|(name, cell)| name.eq_ignore_ascii_case(cell.trim()))
    }

    /// Whether a line that is about to be passed over has an id in its place, and a declared namespace in that one's.
    /// A file without such a column must have the whole width of a row instead.
    pub fn could_be_row(&self, line: &str, layout: &Layout<'_>) -> bool {
        let cells: Vec<_> = line.split(char::from(self.separator)).map(|cell| cell.trim_matches(['"', ' '])).collect();
        let cell = |column: Column| self.places[column as usize].and_then(|place| cells.get(place)).unwrap_or(&"");
        let fits = match self.places[Column::Ns as usize] {
            Some(_) => layout.namespaces.contains_key(cell(Column::Ns).to_ascii_lowercase().as_str()),
            None => cells.len() >= self.width() && [Column::User, Column::Count].iter().any(|it| !cell(*it).is_empty()),
        };
        fits && !cell(Column::Id).is_empty()
    }
}

/// Which of `ns` and `id` is missing from a line that otherwise looks like a header.
pub fn lacks(line: &str, layout: &Layout<'_>) -> Option<Column> {
    let cells = line.split(SEPARATORS.map(char::from));
    let named: Vec<_> = cells.filter_map(|cell| layout.column(&unpadded(cell))).collect();
    layout.needed().iter().copied().find(|column| !named.is_empty() && !named.contains(column))
}

pub fn needs(column: Column, layout: &Layout<'_>) -> String {
    let mend = match (column, layout.given_name(column)) {
        (_, Some(_)) => String::new(),
        (Column::Ns, None) => "; or pass --ns".into(),
        (_, None) => format!("; or pass --column {}=NAME", column.name()),
    };
    format!("the header needs a column called {}{mend}", layout.name_of(column))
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

fn places_of(names: &[String], layout: &Layout<'_>) -> Result<[Option<usize>; Column::ALL.len()], String> {
    let mut places = [None; Column::ALL.len()];
    for (place, name) in names.iter().enumerate() {
        if let Some(column) = layout.column(name)
            && places[column as usize].replace(place).is_some()
        {
            return Err(format!("two columns are called {}; rename the one that is not meant", layout.name_of(column)));
        }
    }
    if let Some(column) =
        Column::ALL.into_iter().find(|it| layout.given_name(*it).is_some() && places[*it as usize].is_none())
    {
        return Err(needs(column, layout));
    }
    // Of the two, one that the user has named is the one that is meant.
    for (named, other) in [(Column::User, Column::Count), (Column::Count, Column::User)] {
        places[other as usize].take_if(|_| layout.given_name(named).is_some() && layout.given_name(other).is_none());
    }
    match (places[Column::User as usize], places[Column::Count as usize]) {
        (None, None) => {
            Err("the header needs a column called user, for likes, or count, for totals; or pass --column".into())
        }
        (Some(_), Some(_)) => Err("the header has both user and count; rename the one that is not meant".into()),
        _ => Ok(places),
    }
}
