//! The files that a run would take, for test runners that show each as a test.

use std::path::{Path, PathBuf};

use super::RunOptions;
use super::discovery::Discovery;
use crate::Result;

/// What [`list`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The scenario files, in the order of a report.
    pub files: Vec<PathBuf>,
    /// A sentence for each snapshot of the folders that has no scenario.
    pub orphans: Vec<String>,
}

/// Finds the files that [`run`](super::run) would run. It reads none of them.
pub fn list(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &RunOptions,
) -> Result<Listed> {
    let Discovery { found, orphans } = Discovery::of(paths, options)?;
    Ok(Listed { files: found.into_iter().map(|found| found.path).collect(), orphans })
}
