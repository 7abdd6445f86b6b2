//! A cause: its name, and its page in the manual. Its rule is in `diagnose/causes`.

use std::fmt;

use serde::{Serialize, Serializer};

/// A reason why two states differ.
#[derive(Clone, Copy)]
pub struct Cause(&'static Description);

/// The texts of a cause. Reports and `explain` are written from them.
pub(crate) struct Description {
    pub id: &'static str,
    /// What went wrong, in a few words.
    pub title: &'static str,
    /// What must be seen for it to be named.
    pub signature: &'static str,
    /// How it happens, and what it does to a model.
    pub meaning: &'static str,
    pub fix: Fix,
}

/// What to change, in about two lines for each framework.
#[derive(Clone, Copy)]
pub(crate) enum Fix {
    Anywhere(&'static str),
    ByFramework { torch: &'static str, mxnet: &'static str },
}

impl Cause {
    pub(crate) const fn new(description: &'static Description) -> Self {
        Self(description)
    }

    /// Its name in reports and scenarios, such as `one-replica-kept`.
    pub fn id(self) -> &'static str {
        self.0.id
    }

    /// What went wrong, in a few words.
    pub fn title(self) -> &'static str {
        self.0.title
    }

    pub(crate) fn signature(self) -> &'static str {
        self.0.signature
    }

    pub(crate) fn meaning(self) -> &'static str {
        self.0.meaning
    }

    /// What to change, with the framework's name where that matters. `only` picks one framework.
    pub(crate) fn fixes(self, only: Option<&str>) -> Vec<(Option<&'static str>, &'static str)> {
        match (self.0.fix, only) {
            (Fix::Anywhere(fix), _)
            | (Fix::ByFramework { torch: fix, .. }, Some("PyTorch"))
            | (Fix::ByFramework { mxnet: fix, .. }, Some("MXNet")) => vec![(None, fix)],
            (Fix::ByFramework { torch, mxnet }, _) => {
                vec![(Some("PyTorch"), torch), (Some("MXNet"), mxnet)]
            }
        }
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Cause {}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.id())
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.id())
    }
}
