//! The first reading of a file, which finds every fault and settles what only the whole file can.

use std::io::{Read, Seek};

use anyhow::bail;
use indicatif::HumanCount;

use super::file::{Cell, Column, Ignored, Record};
use super::rows::{Row, Rules, filled, trimmed};
use super::spread::Spread;
use super::values::{DateOrder, OrderEvidence, addresses, counts};
use super::{Fault, Source, repeats, shown};

const MOST_FAULTS_SHOWN: usize = 20;

/// A file that has no fault.
#[derive(Debug)]
pub struct Checked {
    pub likes: u64,
    pub totals: u64,
    pub spread: Spread,
    /// What was passed over or assumed, in sentences for the user.
    pub notes: Vec<String>,
    pub(super) date_order: DateOrder,
}

/// `progress` is told how many bytes have been read.
pub fn check<File: Read + Seek>(source: &mut Source<'_, File>, progress: &dyn Fn(u64)) -> anyhow::Result<Checked> {
    let (mut survey, mut faults) = (Survey::default(), Faults::default());
    let (mut records, rules) = source.start()?;
    while let Some(record) = records.next() {
        if let Err(fault) = record.and_then(|record| rules.read(&record).map(|row| survey.add(rules, &record, &row))) {
            faults.add(fault);
        }
        progress(records.bytes_read());
    }
    let notes = survey.notes(&records.ignored);
    for column in Column::ALL.into_iter().filter(|column| !records.ignored.found[*column as usize]) {
        if let Some(name) = rules.layout.given_name(column) {
            faults.add(Fault::new(1, format!("no line has a key called {name}")));
        }
    }
    drop(records);

    repeats::find(source, survey.totals, &mut |fault| faults.add(fault))?;
    if let Some((line, count)) = survey.first_with_decimals.filter(|_| survey.with_decimals == survey.totals) {
        let cause = format!("the count {count} may be in thousands or have three decimals; write it in plain digits");
        faults.add(Fault::new(line, cause));
    }
    match survey.order.verdict().map_err(|fault| faults.add(fault)) {
        Ok(date_order) if faults.count == 0 => {
            Ok(Checked { likes: survey.likes, totals: survey.totals, spread: survey.spread, notes, date_order })
        }
        _ => bail!("{faults}"),
    }
}

#[derive(Default)]
struct Survey {
    likes: u64,
    totals: u64,
    without_time: u64,
    without_offset: u64,
    raw_addresses: u64,
    with_query: u64,
    made_plain: u64,
    spread: Spread,
    order: OrderEvidence,
    /// Counts like `7.000`. Any other count in the file shows that these are thousands.
    with_decimals: u64,
    first_with_decimals: Option<(u64, String)>,
}

impl Survey {
    fn add(&mut self, rules: &Rules<'_>, record: &Record, row: &Row) {
        let (Row::Like { subject, .. } | Row::Total { subject, .. }) = row;
        self.raw_addresses += u64::from(addresses::is_raw(subject.id.as_str()));
        self.with_query += u64::from(rules.addresses && subject.id.as_str().contains('?'));
        match row {
            Row::Like { user, reaction, .. } => {
                self.spread.add(subject, Some(user), 1);
                let has_value = [Column::Reaction, Column::Amount].iter().any(|it| filled(record, *it).is_some());
                self.made_plain += u64::from(has_value && reaction.is_none());
            }
            Row::Total { count, .. } => self.spread.add(subject, None, *count),
        }
        match row {
            Row::Like { at: None, .. } => {
                self.likes += 1;
                self.without_time += 1;
            }
            Row::Like { at: Some(time), .. } => {
                self.likes += 1;
                self.without_offset += u64::from(!time.has_offset);
                self.order.add(record.line, trimmed(record, Column::At), time.readings);
            }
            Row::Total { .. } => {
                self.totals += 1;
                if let Some(Cell::Table(count) | Cell::JsonText(count)) = record.get(Column::Count)
                    && counts::could_have_decimals(count.trim())
                {
                    self.with_decimals += 1;
                    self.first_with_decimals.get_or_insert_with(|| (record.line, shown(count)));
                }
            }
        }
    }

    fn notes(&self, ignored: &Ignored) -> Vec<String> {
        let counted = [
            ("Lines above the header, ignored", ignored.title_lines as u64),
            ("Likes with no `at`, dated now", self.without_time),
            ("Times with no offset, read as UTC", self.without_offset),
            ("Ids that are addresses, but not in the button's default form (/blog/post, decoded)", self.raw_addresses),
            ("Addresses that keep their query, which their canonical links must have too", self.with_query),
            ("Rows passed over by --skip-if", ignored.skipped_rows),
            ("Reactions and amounts in a namespace that has none, read as plain likes", self.made_plain),
        ];
        let counted = counted.into_iter().filter(|(_, count)| *count > 0);
        let mut notes: Vec<_> = counted.map(|(what, count)| format!("{what}: {}", HumanCount(count))).collect();
        if !ignored.columns.is_empty() {
            notes.push(format!("Columns ignored: {}", Vec::from_iter(ignored.columns.iter().cloned()).join(", ")));
        }
        notes
    }
}

/// Counts all, and keeps those that are nearest to the top of the file.
#[derive(Default)]
struct Faults {
    count: u64,
    first: Vec<Fault>,
}

impl Faults {
    fn add(&mut self, fault: Fault) {
        self.count += 1;
        self.first.insert(self.first.partition_point(|kept| *kept < fault), fault);
        self.first.truncate(MOST_FAULTS_SHOWN);
    }
}

impl std::fmt::Display for Faults {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", HumanCount(self.count), if self.count == 1 { "fault" } else { "faults" })?;
        self.first.iter().try_for_each(|fault| write!(out, "\n  {fault}"))?;
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(out, "\n  and {} more", HumanCount(more)),
        }
    }
}
