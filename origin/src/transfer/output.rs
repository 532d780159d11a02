//! Writing likes and totals in the forms that an import reads.

use std::io::{self, BufWriter, Write};

use seawall_shared::ids::{Subject, User};
use serde::Serialize;

use super::Content;
use super::values::names;
use crate::support::clock;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

pub enum Output<W: Write> {
    Csv(Box<csv::Writer<W>>),
    Jsonl(BufWriter<W>),
}

#[derive(Serialize)]
struct LikeLine {
    ns: String,
    id: String,
    user: String,
    at: jiff::Timestamp,
    visitor: bool,
}

#[derive(Serialize)]
struct TotalLine {
    ns: String,
    id: String,
    count: u64,
}

impl<W: Write> Output<W> {
    pub fn start(out: W, format: Format, content: Content) -> io::Result<Self> {
        let Format::Csv = format else { return Ok(Self::Jsonl(BufWriter::new(out))) };
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        writer.write_record(match content {
            Content::Likes => &["ns", "id", "user", "at", "visitor"][..],
            Content::Totals => &["ns", "id", "count"],
        })?;
        Ok(Self::Csv(Box::new(writer)))
    }

    pub(super) fn like(&mut self, subject: &Subject, user: &User, at_us: u64) -> io::Result<()> {
        let [ns, id, name] = [subject.ns.as_str(), subject.id.as_str(), user.name()].map(|text| self.name(text));
        self.write(&LikeLine { ns, id, user: name, at: clock::timestamp(at_us), visitor: user.is_visitor() })
    }

    pub(super) fn total(&mut self, subject: &Subject, count: u64) -> io::Result<()> {
        self.write(&TotalLine { ns: self.name(subject.ns.as_str()), id: self.name(subject.id.as_str()), count })
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Csv(mut writer) => writer.flush(),
            Self::Jsonl(mut writer) => writer.flush(),
        }
    }

    fn name(&self, text: &str) -> String {
        match self {
            Self::Csv(_) => names::guarded(text),
            Self::Jsonl(_) => text.to_owned(),
        }
    }

    fn write(&mut self, line: &impl Serialize) -> io::Result<()> {
        match self {
            Self::Csv(writer) => writer.serialize(line).map_err(|error| match error.kind() {
                // The caller tells a reader that has gone from a disk that is full.
                csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
                _ => error.into(),
            }),
            Self::Jsonl(writer) => {
                serde_json::to_writer(&mut *writer, line)?;
                writer.write_all(b"\n")
            }
        }
    }
}
