//! Writing likes and totals in the forms that an import reads.

use std::io::{self, BufWriter, Write};

use seawall_shared::ids::{Subject, User};
use seawall_shared::register::Value;
use serde::Serialize;

use super::Content;
use super::values::names;
use crate::model::Vocabulary;
use crate::support::clock;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

pub struct Output<W: Write> {
    writer: Writer<W>,
    vocabulary: Vocabulary,
}

enum Writer<W: Write> {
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
    /// In CSV, a like of a plain namespace has empty cells for these two if any other has reactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    reaction: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<Option<u8>>,
}

#[derive(Serialize)]
struct TotalLine {
    ns: String,
    id: String,
    count: u64,
}

impl<W: Write> Output<W> {
    pub fn start(out: W, format: Format, content: Content, vocabulary: Vocabulary) -> io::Result<Self> {
        let Format::Csv = format else { return Ok(Self { writer: Writer::Jsonl(BufWriter::new(out)), vocabulary }) };
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        writer.write_record(match content {
            Content::Likes if vocabulary.is_empty() => &["ns", "id", "user", "at", "visitor"][..],
            Content::Likes => &["ns", "id", "user", "at", "visitor", "reaction", "amount"],
            Content::Totals => &["ns", "id", "count"],
        })?;
        Ok(Self { writer: Writer::Csv(Box::new(writer)), vocabulary })
    }

    pub(super) fn like(&mut self, subject: &Subject, user: &User, at_us: u64, value: Value) -> io::Result<()> {
        let [ns, id, name] = [subject.ns.as_str(), subject.id.as_str(), user.name()].map(|text| self.name(text));
        let named = self.vocabulary.of(&subject.ns).and_then(|it| it.name(value)).map_err(io::Error::other)?;
        let has_cells = named.is_some() || (matches!(self.writer, Writer::Csv(_)) && !self.vocabulary.is_empty());
        let (reaction, amount) = has_cells.then(|| named.map(|it| (it.reaction, it.amount)).unzip()).unzip();
        let (at, visitor) = (clock::timestamp(at_us), user.is_visitor());
        self.write(&LikeLine { ns, id, user: name, at, visitor, reaction, amount })
    }

    pub(super) fn total(&mut self, subject: &Subject, count: u64) -> io::Result<()> {
        self.write(&TotalLine { ns: self.name(subject.ns.as_str()), id: self.name(subject.id.as_str()), count })
    }

    pub fn finish(self) -> io::Result<()> {
        match self.writer {
            Writer::Csv(mut writer) => writer.flush(),
            Writer::Jsonl(mut writer) => writer.flush(),
        }
    }

    fn name(&self, text: &str) -> String {
        match self.writer {
            Writer::Csv(_) => names::guarded(text),
            Writer::Jsonl(_) => text.to_owned(),
        }
    }

    fn write(&mut self, line: &impl Serialize) -> io::Result<()> {
        match &mut self.writer {
            Writer::Csv(writer) => writer.serialize(line).map_err(|error| match error.kind() {
                // The caller tells a reader that has gone from a disk that is full.
                csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
                _ => error.into(),
            }),
            Writer::Jsonl(writer) => {
                serde_json::to_writer(&mut *writer, line)?;
                writer.write_all(b"\n")
            }
        }
    }
}
