//! What the Python side reports. `python/importer/session.py` writes it.

use std::collections::HashMap;
use std::fmt::{self, Display};

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Imported(Traced),
    Refused(Refusal),
}

#[derive(Deserialize)]
pub struct Traced {
    pub torch: String,
    /// In the batch that is kept.
    pub samples: usize,
    pub loss: String,
    pub operations: usize,
    pub notes: Vec<String>,
    pub calls: Vec<ModuleCall>,
}

/// One call of the module. Its data, draws and results are in files that have `index` in their names.
#[derive(Deserialize)]
pub struct ModuleCall {
    pub index: usize,
    pub training: bool,
    pub backward: bool,
    pub samples: usize,
    pub loss: String,
    /// By their names in a job's state.
    pub tensors: HashMap<String, Measures>,
}

/// About one result of the module in float64. A difference that is not finite is `None`.
#[derive(Deserialize)]
pub struct Measures {
    /// Its largest finite magnitude.
    pub scale: f64,
    /// The largest difference of the module in float32 from it.
    pub rounding: Option<f64>,
    /// The largest difference of the graph in float64 from it.
    pub graph: Option<f64>,
}

#[derive(Deserialize)]
pub struct Refusal {
    reason: String,
    operator: Option<String>,
    module: Option<String>,
    line: Option<String>,
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let module = self.module.as_deref().map(|name| match name {
            "" => "the top one",
            name => name,
        });
        formatter.write_str(&self.reason)?;
        [("operator", self.operator.as_deref()), ("module", module), ("line", self.line.as_deref())]
            .into_iter()
            .filter_map(|(label, value)| Some((label, value?)))
            .try_for_each(|(label, value)| write!(formatter, "\n  {label}: {value}"))
    }
}
