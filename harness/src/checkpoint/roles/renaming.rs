//! The ways in which one tensor comes to have different names.

use super::prefix::without_wrappers;
use super::words::{is_one_of, words};
use crate::state::Tensors;

/// MXNet's words for a layer's tensors, and PyTorch's.
const GLUON: [[&str; 2]; 8] = [
    ["gamma", "weight"],
    ["beta", "bias"],
    ["moving_mean", "running_mean"],
    ["moving_var", "running_var"],
    ["running_mean", "running_mean"],
    ["running_var", "running_var"],
    ["weight", "weight"],
    ["bias", "bias"],
];

/// A change of name that does not change the tensor's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renaming {
    Wrappers,
    Exported,
    Gluon,
    WeightNorm,
}

impl Renaming {
    pub const ALL: [Self; 4] = [Self::Wrappers, Self::Exported, Self::Gluon, Self::WeightNorm];

    /// What was done, as the start of a sentence.
    pub fn description(self) -> &'static str {
        match self {
            Self::Wrappers => "A wrapper's prefix was dropped",
            Self::Exported => "MXNet's `arg:` and `aux:` were dropped",
            Self::Gluon => "Gluon's names, such as gamma and beta, were read as PyTorch's",
            Self::WeightNorm => "The two naming schemes of weight normalisation were matched",
        }
    }

    /// The usual form of the name, if this renaming applies to it.
    pub fn apply(self, name: &str) -> Option<String> {
        match self {
            Self::Wrappers => without_wrappers(name),
            Self::Exported => {
                name.strip_prefix("arg:").or(name.strip_prefix("aux:")).map(Into::into)
            }
            Self::Gluon => GLUON.iter().find_map(|[theirs, ours]| {
                let start = name.strip_suffix(theirs)?;
                // An exported name has no dots: `batchnorm0_gamma`.
                match start.strip_suffix('_').filter(|layer| !layer.contains('.')) {
                    Some(layer) => Some(format!("{layer}.{ours}")),
                    None => {
                        (start.is_empty() || start.ends_with('.')).then(|| [start, ours].concat())
                    }
                }
            }),
            Self::WeightNorm => {
                let (layer, rest) = name.split_once("parametrizations.")?;
                let (tensor, rest) = rest.split_once(".original")?;
                let part = match rest.split_at_checked(1)? {
                    ("0", slot) => ["_g", slot],
                    ("1", slot) => ["_v", slot],
                    _ => return None,
                };
                Some([layer, tensor, part[0], part[1]].concat())
            }
        }
    }
}

/// The name after each of `renamings` in turn.
pub fn normalize(name: &str, renamings: impl IntoIterator<Item = Renaming>) -> String {
    renamings.into_iter().fold(name.into(), |name, one| one.apply(&name).unwrap_or(name))
}

/// Whether the tensors include a normalisation layer as Gluon names it.
pub fn has_gluon_names(tensors: &Tensors) -> bool {
    ["gamma", "beta"].into_iter().all(|wanted| {
        let tensors = tensors.iter().filter(|(_, array)| array.is_tensor());
        tensors.filter_map(|(name, _)| words(name).last()).any(|last| is_one_of(last, &[wanted]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_normalised() {
        for (saved, usual) in [
            ("_orig_mod.module.bn.weight", "bn.weight"),
            ("model.encoder._orig_mod.0.module.bias", "model.encoder.0.bias"),
            ("submodule.module", "submodule.module"),
            ("aux:batchnorm0_moving_var", "batchnorm0.running_var"),
            ("arg:conv0_weight", "conv0.weight"),
            ("features.1.gamma", "features.1.weight"),
            ("attention.in_proj_weight", "attention.in_proj_weight"),
            ("fc.parametrizations.weight.original0", "fc.weight_g"),
            ("state.fc.parametrizations.weight.original1.exp_avg", "state.fc.weight_v.exp_avg"),
            ("fc.parametrizations.weight.original", "fc.parametrizations.weight.original"),
        ] {
            assert_eq!(normalize(saved, Renaming::ALL), usual);
        }
    }
}
