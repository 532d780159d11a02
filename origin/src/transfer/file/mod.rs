//! From a file's bytes to records: the text of each known column, and the line that it stands on.

mod header;
mod json;
mod layout;
mod lines;
mod table;

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::bail;

use self::header::Header;
use self::json::JsonLines;
pub use self::layout::{Column, Layout, Renamed, Skip};
use self::lines::Lines;
use self::table::Table;
use super::{Fault, shown};

const MOST_LINES_ABOVE_HEADER: usize = 50;
const MOST_IGNORED_NAMES: usize = 20;

#[derive(Debug)]
pub enum Cell {
    /// From CSV, where a spreadsheet may have had its way with it.
    Table(String),
    JsonText(String),
    /// As it is written, so that no digit is rounded away. Also `true` and `false`.
    JsonNumber(String),
}

impl Cell {
    pub fn text(&self) -> &str {
        let (Self::Table(text) | Self::JsonText(text) | Self::JsonNumber(text)) = self;
        text
    }
}

pub struct Record {
    pub line: u64,
    cells: [Option<Cell>; Column::ALL.len()],
}

impl Record {
    /// `None` if the file, or this line's object, has no such column.
    pub fn get(&self, column: Column) -> Option<&Cell> {
        self.cells[column as usize].as_ref()
    }
}

/// What was passed over, so that the user can be told.
#[derive(Debug, Default)]
pub struct Ignored {
    pub title_lines: usize,
    pub columns: BTreeSet<String>,
    pub skipped_rows: u64,
    /// By [`Column`], whether the file has it at all.
    pub found: [bool; Column::ALL.len()],
}

impl Ignored {
    fn column(&mut self, name: &str) {
        if self.columns.len() < MOST_IGNORED_NAMES {
            self.columns.insert(shown(name));
        }
    }
}

pub struct Records<'a> {
    form: Form<'a>,
    layout: &'a Layout<'a>,
    pub ignored: Ignored,
}

enum Form<'a> {
    Table(Box<Table<'a>>),
    Json(JsonLines<'a>),
}

impl<'a> Records<'a> {
    /// The content decides the form, not the file's name.
    pub fn open(input: &'a mut dyn Read, layout: &'a Layout<'a>) -> anyhow::Result<Self> {
        let (mut lines, mut ignored) = (Lines::new(input), Ignored::default());
        let mut above: Vec<(u64, String)> = Vec::new();
        while above.len() <= MOST_LINES_ABOVE_HEADER && lines.advance()? {
            let text = lines.text.trim();
            if above.is_empty() && text.starts_with('{') {
                return Ok(Self { form: Form::Json(JsonLines::from_current(lines)), layout, ignored });
            }
            if let Some(header) = Header::find(&lines.text, layout).map_err(|cause| Fault::new(lines.number, cause))? {
                if let Some((line, _)) = above.iter().find(|(_, text)| header.could_be_row(text, layout)) {
                    let cause = format!("this row stands above the header; move line {} to the top", lines.number);
                    bail!(Fault::new(*line, cause));
                }
                ignored.title_lines = above.len();
                ignored.found = header.places.map(|place| place.is_some());
                header.unknown_names().for_each(|name| ignored.column(name));
                return Ok(Self { form: Form::Table(Box::new(Table::new(lines, header, layout))), layout, ignored });
            }
            if !text.is_empty() {
                above.push((lines.number, text.to_owned()));
            }
        }
        Err(why_no_header(&above, layout))
    }

    /// How far into the file it has read.
    pub fn bytes_read(&self) -> u64 {
        match &self.form {
            Form::Table(table) => table.lines().bytes_read,
            Form::Json(json) => json.lines.bytes_read,
        }
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let record = match &mut self.form {
                Form::Table(table) => table.read(),
                Form::Json(json) => json.read(self.layout, &mut self.ignored),
            };
            let cell = record.iter().flatten().find_map(|record| record.get(Column::Skip));
            if !cell.zip(self.layout.skip.as_ref()).is_some_and(|(cell, skip)| skip.matches(cell.text())) {
                return record.transpose();
            }
            self.ignored.skipped_rows += 1;
        }
    }
}

fn why_no_header(lines: &[(u64, String)], layout: &Layout<'_>) -> anyhow::Error {
    let Some((line, text)) = lines.first() else { return anyhow::anyhow!("the file is empty") };
    let cause = if text.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{')) {
        "this is one JSON array; `jq -c '.[]'` makes JSON Lines of it".to_owned()
    } else if lines.iter().any(|(_, text)| text.starts_with('{')) {
        format!("{} is not a JSON object; remove the line", shown(text))
    } else if let Some((line, column)) =
        lines.iter().find_map(|(line, text)| Some((line, header::lacks(text, layout)?)))
    {
        return Fault::new(*line, header::needs(column, layout)).into();
    } else {
        let cause = "has no header with the columns ns,id,user or ns,id,count";
        format!("the file starts with {}, and {cause}. For other names, pass --ns and --column", shown(text))
    };
    Fault::new(*line, cause).into()
}
