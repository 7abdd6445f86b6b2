//! The user's rules for names, such as `layer*.conv.*=stages.*.convolution.*`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use crate::support::pattern::Pattern;
use crate::{Error, Result};

/// Each `*` of `to` stands for the text that the same `*` of `from` matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    from: Pattern,
    to: String,
}

impl Rename {
    /// The new name, if the rule matches.
    pub fn apply(&self, name: &str) -> Option<String> {
        let texts = self.from.captures(name)?.into_iter().chain([""]);
        Some(self.to.split('*').zip(texts).flat_map(<[&str; 2]>::from).collect())
    }

    /// Applies each rule in turn to the result of those before it, until the name `exists` on the
    /// other side. So rules can build on each other, and can also shift or swap names.
    pub fn apply_all(rules: &[Self], name: &str, exists: impl Fn(&str) -> bool) -> Option<String> {
        Self::trace(rules, name, exists).map(|(name, _)| name)
    }

    /// The new name, and the indices of the rules that made it.
    pub(super) fn trace(
        rules: &[Self],
        name: &str,
        exists: impl Fn(&str) -> bool,
    ) -> Option<(String, Vec<usize>)> {
        let (mut name, mut used) = (Cow::Borrowed(name), Vec::new());
        for (index, rule) in rules.iter().enumerate() {
            let Some(next) = rule.apply(&name) else { continue };
            used.push(index);
            if exists(&next) {
                return Some((next, used));
            }
            name = next.into();
        }
        None
    }
}

impl FromStr for Rename {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refused = |reason| Error::input(format!("the rename rule `{text}` {reason}"));
        let parts = text.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty());
        let (from, to) = parts.ok_or_else(|| refused("must have the form OLD=NEW"))?;
        if from.matches('*').count() != to.matches('*').count() {
            return Err(refused("must have the same number of `*` on both sides"));
        }
        Ok(Self { from: Pattern(from.into()), to: to.into() })
    }
}

impl fmt::Display for Rename {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}={}", self.from.0, self.to)
    }
}
