//! The result of a comparison, in one word.

/// How two states compare, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// The same bits, any NaN matching any NaN.
    Equal,
    /// Within the tolerance in every tensor.
    Close,
    /// Outside the tolerance in at least one tensor.
    Different,
    /// Nothing was observed that could support a verdict.
    Inconclusive,
}

impl Verdict {
    /// Its name in reports, such as `equal`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Equal => "equal",
            Self::Close => "close",
            Self::Different => "different",
            Self::Inconclusive => "inconclusive",
        }
    }
}
