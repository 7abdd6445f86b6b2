//! A state, and what a report calls it.

use std::fmt;

use crate::state::State;
use crate::state::history::MomentId;

/// One of the two states that are compared.
#[derive(Clone, Copy)]
pub(crate) struct LabeledState<'a> {
    pub label: Label<'a>,
    pub state: &'a State,
    /// Its place in the history: a job's latest moment, or the moment of a checkpoint's save.
    pub moment: Option<MomentId>,
}

/// What a report calls a state.
#[derive(Clone, Copy)]
pub(crate) enum Label<'a> {
    /// A job's name or a path. Sentences show it in backticks.
    Name(&'a str),
    /// Ordinary words, such as "the resumed run".
    Phrase(&'a str),
}

impl<'a> Label<'a> {
    /// Without backticks, for tables and data.
    pub fn text(self) -> &'a str {
        let (Self::Name(text) | Self::Phrase(text)) = self;
        text
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => write!(formatter, "`{name}`"),
            Self::Phrase(words) => formatter.write_str(words),
        }
    }
}
