//! Why a command could not reach a verdict.

use std::fmt::{self, Display};
use std::path::Path;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad input or usage: the same on any machine.
    Input,
    /// The work cannot run here: no GPU, no such framework, or the user's command failed.
    Unavailable,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    layer: Option<String>,
    /// The id and the evidence of each cause that was found before the failure.
    causes: Vec<(&'static str, String)>,
}

/// The result of anything that can fail with an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), layer: None, causes: Vec::new() }
    }

    pub(crate) fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// A file that cannot be read or written, and why.
    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::input(format!("{}: {reason}", path.display()))
    }

    /// The same failure in other words.
    pub(crate) fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), ..self }
    }

    /// Says in which layer it happened. Of nested layers the innermost is named.
    pub(crate) fn in_layer(self, name: &str) -> Self {
        if self.layer.is_some() {
            return self;
        }
        Self {
            layer: Some(name.into()),
            ..self.reworded(|message| format!("in `{name}`, {message}"))
        }
    }

    /// Puts first the faults that were seen before the failure, and probably led to it.
    pub(crate) fn after(self, causes: Vec<(&'static str, String)>) -> Self {
        let lines: String = causes.iter().map(|(id, text)| format!("{id}: {text}\n")).collect();
        let failure = if lines.is_empty() {
            self
        } else {
            self.reworded(|text| format!("{lines}Then {text}"))
        };
        Self { causes, ..failure }
    }

    pub(crate) fn causes(&self) -> &[(&'static str, String)] {
        &self.causes
    }

    pub(crate) fn layer(&self) -> Option<&str> {
        self.layer.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<replicheck_kernels::Error> for Error {
    fn from(error: replicheck_kernels::Error) -> Self {
        Self::unavailable(error)
    }
}
