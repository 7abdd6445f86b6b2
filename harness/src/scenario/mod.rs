//! From a scenario file to checked plans: `text` reads the TOML, `format` lists its keys, and
//! `plan` refuses whatever can be known to be wrong before anything runs.

mod fingerprint;
pub mod format;
mod plan;
mod schema;
pub mod sequence;
pub mod snapshot;
mod text;
mod variants;

pub use plan::{
    Data, Hyperparameters, Job, Origin, Plan, PlannedEntry, PlannedKind, check_version,
};
pub use schema::{generator as schema_generator, schema};
pub use text::{ScenarioText, read as read_keys};
pub use variants::{Combination, SCRIPT_TOP_LEVEL, Setting, combinations, has_script};

use std::path::Path;
use std::sync::Arc;

use toml::Table;

use crate::Result;

/// A file's text, and its keys with the settings applied.
pub fn open(path: &Path, settings: &[Setting]) -> Result<(ScenarioText, Table)> {
    let (mut source, mut table) = ScenarioText::read(path)?;
    for setting in settings {
        source.overridden.push((setting.apply(&mut table)?, setting.to_string()));
    }
    Ok((source, table))
}

/// One plan for each run of the matrix of a file with a `[model]`.
pub fn plans(source: ScenarioText, table: Table) -> Result<Vec<Plan>> {
    let source = Arc::new(source);
    plan::all(&source, table).map_err(|problem| source.error(&problem))
}
