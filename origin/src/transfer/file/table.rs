//! The rows of a CSV file below its header.

use std::collections::VecDeque;
use std::io::{self, Read};

use csv::StringRecord;

use super::header::{Header, unpadded};
use super::lines::{Lines, MOST_ROW_BYTES};
use super::{Cell, Layout, Record};
use crate::transfer::Fault;

const OPEN_QUOTE: &str = "a quote opens here and takes in the rows below; close it, or remove it";

pub struct Table<'a> {
    reader: csv::Reader<Feed<'a>>,
    row: StringRecord,
    first_row_cells: Option<usize>,
    header: Header,
    layout: &'a Layout<'a>,
}

impl<'a> Table<'a> {
    pub fn new(lines: Lines<'a>, header: Header, layout: &'a Layout<'a>) -> Self {
        let feed = Feed { lines, unread: VecDeque::new(), row_line: None, row_bytes: 0, fault: None };
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.delimiter(header.separator).has_headers(false).flexible(true).from_reader(feed);
        Self { reader, row: StringRecord::new(), first_row_cells: None, header, layout }
    }

    pub fn lines(&self) -> &Lines<'a> {
        &self.reader.get_ref().lines
    }

    pub fn read(&mut self) -> Result<Option<Record>, Fault> {
        loop {
            let has_row = self.reader.read_record(&mut self.row);
            let feed = self.reader.get_mut();
            let line = feed.row_line.take().unwrap_or(feed.lines.number);
            if !has_row.map_err(|error| feed.fault.take().unwrap_or_else(|| Fault::new(line, error.to_string())))? {
                return Ok(None);
            }
            if self.row.iter().any(|cell| !cell.trim().is_empty()) && !self.header.is_repeated_by(&self.row) {
                self.check_shape().map_err(|cause| Fault::new(line, cause))?;
                return Ok(Some(self.record(line)));
            }
        }
    }

    fn check_shape(&mut self) -> Result<(), String> {
        let (cells, usual_cells) = (self.row.len(), *self.first_row_cells.get_or_insert(self.row.len()));
        // A cell may hold line breaks. But a stray quote in an ignored column must not make rows vanish.
        let mut continued = self.row.iter().flat_map(|cell| cell.lines().skip(1));
        if continued.any(|text| self.header.could_be_row(text, self.layout)) {
            return Err(OPEN_QUOTE.into());
        }
        // Some programs end every row with a separator, and some leave out the empty cells at its end.
        let has_surplus = self.row.iter().skip(self.header.width()).any(|cell| !cell.trim().is_empty());
        if has_surplus || cells > self.header.cells.max(usual_cells) {
            let separator = char::from(self.header.separator);
            return Err(format!("there are more cells than column names; quote a value that holds {separator:?}"));
        }
        if cells < self.header.width() && self.lines().lacks_end {
            return Err("the file stops in the middle of this row; if it is whole, add a line end".into());
        }
        Ok(())
    }

    fn record(&self, line: u64) -> Record {
        let cell = |place: usize| {
            let text = self.row.get(place).unwrap_or_default();
            Cell::Table(if self.header.is_padded { unpadded(text) } else { text.to_owned() })
        };
        Record { line, cells: self.header.places.map(|place| place.map(cell)) }
    }
}

/// Gives the CSV reader one line at a time. So it is known on which line a row starts, whatever the line ends are,
/// and a quote that is never closed cannot draw the whole file into memory.
struct Feed<'a> {
    lines: Lines<'a>,
    unread: VecDeque<u8>,
    row_line: Option<u64>,
    row_bytes: usize,
    fault: Option<Fault>,
}

impl Feed<'_> {
    fn refill(&mut self) -> Result<(), Fault> {
        if !self.lines.advance()? {
            return Ok(());
        }
        let Lines { text, number, .. } = &self.lines;
        match self.row_line {
            Some(line) if self.row_bytes > MOST_ROW_BYTES => return Err(Fault::new(line, OPEN_QUOTE)),
            Some(_) => self.row_bytes += text.len() + 1,
            None => (self.row_line, self.row_bytes) = ((!text.is_empty()).then_some(*number), text.len()),
        }
        self.unread.extend(text.as_bytes());
        self.unread.push_back(b'\n');
        Ok(())
    }
}

impl Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty()
            && let Err(fault) = self.refill()
        {
            self.fault = Some(fault);
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.unread.read(buffer)
    }
}
