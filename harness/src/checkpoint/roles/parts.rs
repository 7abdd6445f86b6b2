//! Where a checkpoint keeps its model, its optimizers and the rest.

use indexmap::{IndexMap, IndexSet};

use super::words::{has_word, is_model_key};
use crate::checkpoint::contents::Contents;
use crate::state::Component;

/// The dotted path of each part. An empty one is the whole file.
pub struct Parts {
    /// Whether there is more to it than one bare state dict.
    pub is_training: bool,
    pub model: String,
    pub ema: Option<String>,
    pub optimizers: Vec<String>,
    scheduler: Option<String>,
    scaler: Option<String>,
}

impl Parts {
    pub fn of(contents: &Contents) -> Self {
        let leaves = || contents.leaves.iter();
        let named = |wanted: fn(Component) -> bool| -> Vec<&str> {
            let chosen =
                leaves().filter(|(name, array)| array.is_tensor() && wanted(name.component()));
            chosen.map(|(name, _)| &**name).collect()
        };
        let holding = |key| leaves().filter_map(move |(name, _)| above(name, key));
        let outermost = |key| holding(key).min_by_key(|path| path.len()).map(String::from);
        let is_training = is_training(contents);
        let mut optimizers: IndexSet<&str> = holding("param_groups").collect();
        if optimizers.is_empty() {
            let names = named(|part| part == Component::Optimizer);
            optimizers.extend(names.first().and_then(|name| name.split('.').next()));
        }
        Self {
            is_training,
            model: model(&named(Component::is_model), is_training, contents.is_nested),
            ema: ema(&named(|part| part == Component::Ema)),
            optimizers: optimizers.into_iter().map(String::from).collect(),
            scheduler: outermost("last_epoch"),
            scaler: outermost("_growth_tracker").or_else(|| outermost("growth_tracker")),
        }
    }

    /// The name of a leaf inside a part. It does not depend on where the checkpoint keeps that part.
    pub fn name_in<'a>(&self, part: Component, name: &'a str) -> Option<&'a str> {
        let rest = below(name, self.path(part)?)?;
        Some(rest.strip_prefix("state.").filter(|_| part == Component::Optimizer).unwrap_or(rest))
    }

    /// Where a part is. Of several optimizers, the first.
    pub fn path(&self, part: Component) -> Option<&str> {
        match part {
            Component::Parameters | Component::Statistics => Some(&self.model),
            Component::Optimizer => self.optimizers.first().map(String::as_str),
            Component::Scheduler => self.scheduler.as_deref(),
            Component::Scaler => self.scaler.as_deref(),
            Component::Ema => self.ema.as_deref(),
            _ => None,
        }
    }
}

pub(super) fn is_training(contents: &Contents) -> bool {
    contents.is_nested
        || contents.leaves.iter().any(|(name, array)| {
            !array.is_tensor()
                || !(name.component().is_model() || name.component() == Component::Other)
        })
}

/// Goes down through the keys that only hold the model.
fn model(tensors: &[&str], is_training: bool, is_nested: bool) -> String {
    let groups = by_first_key(tensors);
    let is_only = groups.len() == 1;
    let holders = groups
        .iter()
        .filter(|(key, _)| is_model_key(key) && (is_training || (is_only && **key == "model")));
    let candidate = groups
        .first()
        .filter(|(_, inner)| is_nested && is_only && inner.iter().all(|name| name.contains('.')));
    let Some((outer, inner)) = holders.rev().max_by_key(|(_, inner)| inner.len()).or(candidate)
    else {
        return String::new();
    };
    // Lightning's module keeps the network as an attribute, which is a key inside `state_dict`.
    let groups = by_first_key(inner);
    let is_inner = |key: &str| {
        has_word(key, &["state"]) && has_word(key, &["dict"])
            || (*outer == "state_dict" && is_model_key(key))
    };
    match groups.iter().find(|(key, names)| is_inner(key) && 2 * names.len() > inner.len()) {
        Some((key, _)) => format!("{outer}.{key}"),
        None => outer.to_string(),
    }
}

fn ema(tensors: &[&str]) -> Option<String> {
    let (outer, inner) = by_first_key(tensors).into_iter().next()?;
    let key = inner.first()?.split('.').next()?;
    Some(if is_model_key(outer) { format!("{outer}.{key}") } else { outer.into() })
}

/// What follows each first key.
fn by_first_key<'a>(names: &[&'a str]) -> IndexMap<&'a str, Vec<&'a str>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for name in names {
        let (key, rest) = name.split_once('.').unwrap_or(("", name));
        groups.entry(key).or_default().push(rest);
    }
    groups
}

/// The rest of `name`, if it lies below `path`.
pub fn below<'a>(name: &'a str, path: &str) -> Option<&'a str> {
    if path.is_empty() { Some(name) } else { name.strip_prefix(path)?.strip_prefix('.') }
}

/// The path down to the first key of `name` that is `key`.
fn above<'a>(name: &'a str, key: &str) -> Option<&'a str> {
    let before = name.split('.').position(|found| found == key)?;
    let len: usize = name.split('.').take(before).map(|key| key.len() + 1).sum();
    Some(&name[..len.saturating_sub(1)])
}
