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

pub use plan::{Data, Job, Origin, Plan, PlannedEntry, PlannedKind};
pub use schema::schema;
pub use text::ScenarioText;
pub use variants::Setting;

use std::path::Path;
use std::sync::Arc;

use crate::Result;

/// One plan for each run of the file's matrix.
pub fn read(path: &Path, settings: &[Setting]) -> Result<Vec<Plan>> {
    let (mut source, mut table) = ScenarioText::read(path)?;
    for setting in settings {
        source.overridden.push((setting.apply(&mut table)?, setting.to_string()));
    }
    let source = Arc::new(source);
    plan::all(&source, table).map_err(|problem| source.error(&problem))
}
