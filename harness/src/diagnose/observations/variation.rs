//! What was found to vary between two fresh runs, before their training did.

#[derive(Clone, Debug)]
pub enum Variation {
    /// The state of these generators differs, and the runs draw from them.
    Generators(Vec<String>),
    /// The state of these differs. They are not seen to move, as when a loader's workers use copies.
    IdleGenerators(Vec<String>),
    /// Two more runs with one `PYTHONHASHSEED` agree in this many steps.
    HashSeed { steps: u64 },
    /// The first layer whose inputs match, and whose output does not.
    Forward { layer: String },
    /// The first operation of the backward pass whose result differs, and the layer that it is in.
    Backward { layer: Option<String>, operation: String },
}

impl Variation {
    /// What to blame, under the script's names.
    pub fn sources(&self) -> Vec<String> {
        match self {
            Self::Generators(names) | Self::IdleGenerators(names) => names.clone(),
            Self::HashSeed { .. } => vec!["PYTHONHASHSEED".into()],
            Self::Forward { layer } => vec![layer.clone()],
            Self::Backward { layer, operation } => {
                vec![layer.as_ref().unwrap_or(operation).clone()]
            }
        }
    }
}
