//! Leaves whose absence, or difference, comes from how a checkpoint was written.

use std::collections::HashSet;

use super::{Aligner, Side};
use crate::checkpoint::bytes::is_tied;
use crate::checkpoint::contents::{Contents, first_few, is_empty_container, join};
use crate::checkpoint::roles::{below, has_gluon_names};
use crate::state::Role;

/// Past this many unpaired leaves times pairs, ties are not looked for.
const MAX_WORK: usize = 1 << 24;

impl Aligner<'_> {
    pub(super) fn drop_incomparable(&mut self) {
        self.drop_parameter_lists();
        for indices in [[0, 1], [1, 0]] {
            self.drop_ties(indices);
            let [side, other] = self.sides.get_disjoint_mut(indices).expect("two sides");
            side.drop_filled_containers(other);
            let count = side.unpaired.len();
            if is_from_mxnet(&other.contents) {
                side.unpaired.retain(|name| name.role() != Role::BatchCount);
            }
            if side.unpaired.len() < count {
                self.notes.push(format!(
                    "MXNet keeps no `num_batches_tracked`, so those of {} are not compared.",
                    side.label
                ));
            }
        }
    }

    /// Hugging Face saves a tied tensor under one of its names, and ties the others on loading.
    fn drop_ties(&mut self, indices @ [index, _]: [usize; 2]) {
        let [side, other] = self.sides.get_disjoint_mut(indices).expect("two sides");
        let leaves = &side.contents.leaves;
        if !other.contents.is_from_safetensors || side.unpaired.len() * self.pairs.len() > MAX_WORK
        {
            return;
        }
        let mut ties = Vec::new();
        let paired: Vec<_> =
            self.pairs.iter().map(|pair| (&pair[index], &leaves[&pair[index]])).collect();
        side.unpaired.retain(|name| {
            let array = &leaves[name];
            let tied = paired.iter().find(|(_, tied)| is_tied(array, tied));
            ties.extend(tied.map(|(tied, _)| format!("{name} = {tied}")));
            tied.is_none()
        });
        if !ties.is_empty() {
            self.notes.push(format!(
                "safetensors keeps a tied tensor once, so these of {} are compared once: {}.",
                side.label,
                first_few(ties)
            ));
        }
    }

    /// Groups list their parameters by position, by name, or in 2017 by address. Where the slots
    /// had to be paired by name, the lists cannot agree.
    fn drop_parameter_lists(&mut self) {
        let key = |side: &Side, name: &str| -> Option<String> {
            let rest = below(name, &join(side.parts.optimizers.first()?, "state"))?;
            rest.split('.').next().map(Into::into)
        };
        let [first, second] = &self.sides;
        let is_relabelled = |[a, b]: &super::Pair| {
            key(first, a) != key(second, b)
                && (first.slots.label(a).is_some() || second.slots.label(b).is_some())
        };
        if self.pairs.iter().any(is_relabelled) {
            let is_list = |name: &str| {
                let mut keys = name.split('.').skip_while(|&key| key != "param_groups");
                matches!(keys.nth(2), Some("params" | "param_names"))
            };
            self.pairs.retain(|[name, _]| !is_list(name));
            self.sides.iter_mut().for_each(|side| side.unpaired.retain(|name| !is_list(name)));
            self.notes.push("The optimizers list their parameters in different ways, so the lists are not compared.".into());
        }
    }
}

impl Side<'_> {
    /// What the other side has in a container that is empty here is the whole difference.
    fn drop_filled_containers(&mut self, other: &Self) {
        let paths = other
            .unpaired
            .iter()
            .flat_map(|name| name.match_indices('.').map(|(end, _)| &name[..end]));
        let filled: HashSet<&str> = paths.collect();
        let leaves = &self.contents.leaves;
        self.unpaired
            .retain(|name| !(filled.contains(&**name) && is_empty_container(&leaves[name])));
    }
}

/// Whether MXNet made it, whatever its format is now.
fn is_from_mxnet(contents: &Contents) -> bool {
    (contents.format == "MXNet" || has_gluon_names(&contents.leaves))
        && contents.leaves.keys().all(|name| name.role() != Role::BatchCount)
}
