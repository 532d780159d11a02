//! From records to likes and totals that this site can hold.

use std::borrow::Cow;
use std::io::{Read, Seek};

use seawall_shared::bodies::Reaction;
use seawall_shared::ids::{Id, Subject, User};

use super::file::{Cell, Column, Layout, Record, Records};
use super::values::times::{self, Time};
use super::values::{DateOrder, addresses, counts, names};
use super::{Fault, shown};

/// How to read a file.
pub struct Rules<'a> {
    pub layout: Layout<'a>,
    /// Ids are the addresses of pages.
    pub addresses: bool,
    pub date_order: Option<DateOrder>,
    /// Ids and users are taken as they stand: no guard is removed, and none is doubted.
    pub verbatim: bool,
    /// The time of a like that has none.
    pub now: jiff::Timestamp,
}

/// A file that can be read any number of times.
pub struct Source<'a, File> {
    pub file: File,
    pub rules: Rules<'a>,
}

impl<'a, File: Read + Seek> Source<'a, File> {
    pub(super) fn start(&mut self) -> anyhow::Result<(Records<'_>, &Rules<'a>)> {
        self.file.rewind()?;
        Ok((Records::open(&mut self.file, &self.rules.layout)?, &self.rules))
    }
}

pub enum Row {
    /// Only a namespace with reactions has one.
    Like {
        subject: Subject,
        user: User,
        at: Option<Time>,
        reaction: Option<Reaction>,
    },
    Total {
        subject: Subject,
        count: u64,
    },
}

impl Rules<'_> {
    pub(super) fn read(&self, record: &Record) -> Result<Row, Fault> {
        self.row(record).map_err(|cause| Fault::new(record.line, cause))
    }

    fn row(&self, record: &Record) -> Result<Row, String> {
        let subject = self.subject(record)?;
        match (record.get(Column::User), record.get(Column::Count)) {
            (Some(_), None) => {
                let user = User::parse(&self.name(record, Column::User)?, is_visitor(record)?);
                let (user, reaction) = (user.map_err(|problem| problem.detail)?, self.reaction(record, &subject)?);
                Ok(Row::Like { subject, user, at: self.time(record)?, reaction })
            }
            (None, Some(cell)) => {
                let parse = if matches!(cell, Cell::JsonNumber(_)) { counts::parse_json } else { counts::parse };
                let count = parse(cell.text().trim()).map_err(|cause| about("count", cell.text(), cause))?;
                Ok(Row::Total { subject, count })
            }
            _ => Err("an object needs either user, for a like, or count, for a total".into()),
        }
    }

    fn subject(&self, record: &Record) -> Result<Subject, String> {
        // A namespace has no spaces, apostrophes or capitals of its own.
        let name = match (trimmed(record, Column::Ns).trim_start_matches('\''), self.layout.ns.as_deref()) {
            ("", given) => given.unwrap_or_default(),
            (name, Some(given)) if !name.eq_ignore_ascii_case(given) => {
                return Err(about("namespace", name, "is not the one that --ns names"));
            }
            (name, _) => name,
        };
        if name.is_empty() {
            return Err("the namespace is missing".into());
        }
        let Some((ns, namespace)) = self.layout.namespaces.get_key_value(name.to_ascii_lowercase().as_str()) else {
            let declared: Vec<_> = self.layout.namespaces.keys().map(|ns| ns.as_str()).collect();
            return Err(about("namespace", name, &format!("is not among those declared ({})", declared.join(", "))));
        };
        let mut id = self.name(record, Column::Id)?;
        if self.addresses {
            id = addresses::subject_of(&id).map_err(|cause| about("id", &id, cause))?.into();
        }
        let id = Id::parse(&id).map_err(|problem| problem.detail)?;
        if namespace.id_pattern.as_ref().is_some_and(|pattern| !pattern.matches(id.as_str())) {
            return Err(about("id", id.as_str(), &format!("does not match namespaces.{ns}.id_pattern")));
        }
        Ok(Subject { ns: ns.clone(), id })
    }

    fn reaction(&self, record: &Record, subject: &Subject) -> Result<Option<Reaction>, String> {
        let Some(declared) = self.layout.namespaces[&subject.ns].reactions() else { return Ok(None) };
        let (name, names) =
            (filled(record, Column::Reaction), declared.reactions.iter().map(|(name, _)| name.as_str()));
        let reaction =
            names.clone().find(|it| name.is_none_or(|name| name.eq_ignore_ascii_case(it))).ok_or_else(|| {
                let cause = format!("is not among those declared ({})", Vec::from_iter(names).join(", "));
                about("reaction", name.unwrap_or_default(), &cause)
            })?;
        let (text, most) = (filled(record, Column::Amount).unwrap_or("1"), declared.max_amount);
        let amount = counts::parse(text).ok().filter(|amount| (1..=most.into()).contains(amount));
        let amount =
            amount.ok_or_else(|| about("amount", text, &format!("must be a whole number from 1 to {most}")))?;
        Ok(Some(Reaction { reaction: reaction.to_owned(), amount: amount as u8 }))
    }

    fn name<'r>(&self, record: &'r Record, column: Column) -> Result<Cow<'r, str>, String> {
        let what = column.name();
        match record.get(column).ok_or_else(|| format!("the {what} is missing"))? {
            Cell::Table(cell) if !self.verbatim => names::unguarded(cell)
                .map_err(|cause| about(what, cell, &format!("{cause}, or pass --verbatim if it is right"))),
            Cell::JsonNumber(number) if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {
                Err(format!("the {what} {number} is neither a string nor a whole number in plain digits"))
            }
            cell => Ok(cell.text().into()),
        }
    }

    fn time(&self, record: &Record) -> Result<Option<Time>, String> {
        let this_year = jiff::tz::Offset::UTC.to_datetime(self.now).year();
        let parse = |text| times::parse(text, self.date_order, this_year).map_err(|cause| about("time", text, cause));
        filled(record, Column::At).map(parse).transpose()
    }
}

fn is_visitor(record: &Record) -> Result<bool, String> {
    let text = trimmed(record, Column::Visitor);
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "1" => Ok(true),
        "false" | "f" | "no" | "0" | "" => Ok(false),
        _ => Err(format!("visitor is {}, and must be true or false", shown(text))),
    }
}

/// `None` if the cell is missing, or stands for no value.
pub fn filled(record: &Record, column: Column) -> Option<&str> {
    Some(trimmed(record, column)).filter(|text| !matches!(*text, "" | "NULL" | "\\N"))
}

pub fn trimmed(record: &Record, column: Column) -> &str {
    record.get(column).map_or("", |cell| cell.text().trim())
}

fn about(what: &str, text: &str, cause: &str) -> String {
    format!("the {what} {} {cause}", shown(text))
}
