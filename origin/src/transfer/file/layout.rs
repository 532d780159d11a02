//! Which of a file's columns holds what.

use std::str::FromStr;

use crate::transfer::Namespaces;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Ns,
    Id,
    User,
    At,
    Visitor,
    Count,
    Reaction,
    Amount,
    /// The one that [`Layout::skip`] names.
    Skip,
}

impl Column {
    pub const ALL: [Self; 9] = [
        Self::Ns,
        Self::Id,
        Self::User,
        Self::At,
        Self::Visitor,
        Self::Count,
        Self::Reaction,
        Self::Amount,
        Self::Skip,
    ];

    pub fn name(self) -> &'static str {
        ["ns", "id", "user", "at", "visitor", "count", "reaction", "amount", "--skip-if"][self as usize]
    }

    fn with_own_names() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|column| *column != Self::Skip)
    }
}

/// `id=post_id`
#[derive(Clone, Debug)]
pub struct Renamed(Column, String);

impl FromStr for Renamed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ours, theirs) = text.split_once('=').unwrap_or_default();
        let column = Column::with_own_names().find(|column| is_named(ours, column.name()));
        column.filter(|_| !theirs.trim().is_empty()).map(|column| Self(column, theirs.into())).ok_or_else(|| {
            let names = Vec::from_iter(Column::with_own_names().map(Column::name)).join(", ");
            format!("write it as in id=post_id: one of {names}, and then the name in the file")
        })
    }
}

/// `deleted_at`, or `status=deleted`
#[derive(Clone, Debug)]
pub struct Skip {
    column: String,
    value: Option<String>,
}

impl From<String> for Skip {
    fn from(text: String) -> Self {
        match text.split_once('=') {
            Some((column, value)) => Self { column: column.into(), value: Some(value.into()) },
            None => Self { column: text, value: None },
        }
    }
}

impl Skip {
    /// With no value of its own, it matches whatever does not spell nothing, zero or false.
    pub fn matches(&self, cell: &str) -> bool {
        const UNSET: [&str; 11] = ["", "null", "\\n", "none", "0", "0.0", "\\0", "false", "f", "no", "n"];
        let is_set = || !UNSET.iter().any(|unset| is_named(cell, unset)) && !cell.trim().starts_with("0000-00-00");
        self.value.as_ref().map_or_else(is_set, |value| is_named(cell, value))
    }
}

pub struct Layout<'a> {
    pub namespaces: &'a Namespaces,
    /// For a file that has no such column.
    pub ns: Option<String>,
    pub renamed: Vec<Renamed>,
    pub skip: Option<Skip>,
}

impl Layout<'_> {
    /// The name that the user has given it, if any.
    pub fn given_name(&self, column: Column) -> Option<&str> {
        let renamed = self.renamed.iter().rfind(|renamed| renamed.0 == column).map(|renamed| renamed.1.as_str());
        renamed.or(self.skip.as_ref().filter(|_| column == Column::Skip).map(|skip| skip.column.as_str()))
    }

    pub fn name_of(&self, column: Column) -> &str {
        self.given_name(column).unwrap_or(column.name())
    }

    /// A name that was given outranks one that a column has by itself.
    pub fn column(&self, name: &str) -> Option<Column> {
        let given = Column::ALL.into_iter().find(|it| self.given_name(*it).is_some_and(|given| is_named(name, given)));
        given.or_else(|| Column::with_own_names().find(|column| is_named(name, self.name_of(*column))))
    }

    /// Those by which a header is known.
    pub fn needed(&self) -> &'static [Column] {
        if self.ns.is_some() { &[Column::Id] } else { &[Column::Ns, Column::Id] }
    }
}

fn is_named(text: &str, name: &str) -> bool {
    text.trim().eq_ignore_ascii_case(name.trim())
}
