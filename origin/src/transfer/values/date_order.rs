//! Whether 03/04/2024 is in March or in April. One file has one order, so any of its dates can settle the rest.

use crate::transfer::{Fault, shown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// 31/01/2024
    Dmy,
    /// 01/31/2024
    Mdy,
    /// 24/01/31
    Ymd,
}

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];
    const PAIRS: [(Self, Self); 3] = [(Self::Dmy, Self::Mdy), (Self::Dmy, Self::Ymd), (Self::Mdy, Self::Ymd)];

    pub fn name(self) -> &'static str {
        ["dmy", "mdy", "ymd"][self as usize]
    }
}

/// The first line, with its date, that showed each thing.
#[derive(Default)]
pub struct OrderEvidence {
    against: [Option<(u64, String)>; 3],
    /// For each of [`DateOrder::PAIRS`], that it matters which of the two is chosen.
    differs: [Option<(u64, String)>; 3],
}

impl OrderEvidence {
    /// `readings` has the time in each order that makes a date of `text`.
    pub fn add(&mut self, line: u64, text: &str, readings: [Option<u64>; 3]) {
        let witness = || (line, shown(text));
        for (against, reading) in self.against.iter_mut().zip(readings) {
            if reading.is_none() {
                against.get_or_insert_with(witness);
            }
        }
        for (differs, (one, other)) in self.differs.iter_mut().zip(DateOrder::PAIRS) {
            if readings[one as usize] != readings[other as usize] {
                differs.get_or_insert_with(witness);
            }
        }
    }

    pub fn verdict(&self) -> Result<DateOrder, Fault> {
        let is_possible = |order: DateOrder| self.against[order as usize].is_none();
        for (differs, (one, other)) in self.differs.iter().zip(DateOrder::PAIRS) {
            if let Some((line, date)) = differs.as_ref().filter(|_| is_possible(one) && is_possible(other)) {
                let flags = format!("--date-order {} or --date-order {}", one.name(), other.name());
                let cause = format!("{date} can be read in two ways, and no other date settles it; pass {flags}");
                return Err(Fault::new(*line, cause));
            }
        }
        DateOrder::ALL.into_iter().find(|order| is_possible(*order)).ok_or_else(|| self.contradiction())
    }

    fn contradiction(&self) -> Fault {
        let mut witnesses: Vec<_> = self.against.iter().flatten().cloned().collect();
        witnesses.sort();
        witnesses.dedup();
        let (line, date) = witnesses.pop().unwrap_or_default();
        let (earlier_line, earlier) = witnesses.pop().unwrap_or_default();
        Fault::new(line, format!("{date} is in another order than {earlier} on line {earlier_line}; write them alike"))
    }
}
