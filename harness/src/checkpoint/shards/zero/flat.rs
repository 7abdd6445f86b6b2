//! The flat tensors in the optimizer's files, and the parameters' places in them.

use std::ops::Range;

use super::leaves::{entries, integers};
use crate::checkpoint::bytes::concatenate;
use crate::checkpoint::contents::Contents;
use crate::state::Array;

pub const OPTIMIZER: &str = "optimizer";
/// Where stages 1 and 2, and stage 3, keep the weights.
const WEIGHTS: [&str; 2] =
    ["optimizer.single_partition_of_fp32_groups", "optimizer.fp32_flat_groups"];

/// One number, or one for each group.
pub fn partition_counts(file: &Contents) -> Vec<usize> {
    integers(file, "optimizer_state_dict.partition_count")
}

/// Puts the state of ZeRO and of the optimizer inside it below `optimizer`, whatever the stage.
pub fn with_short_names(mut file: Contents) -> Contents {
    for (name, array) in std::mem::take(&mut file.leaves) {
        let Some(rest) = name.strip_prefix("optimizer_state_dict.") else {
            file.add(&name, array);
            continue;
        };
        let mut inner = ["base_optimizer_state.", "optimizer_state_dict."].into_iter();
        let rest = inner.find_map(|key| rest.strip_prefix(key)).unwrap_or(rest);
        // An elastic checkpoint has only a list of the groups' states.
        let state =
            if rest.starts_with(|first: char| first.is_ascii_digit()) { "state." } else { "" };
        file.add(&format!("{OPTIMIZER}.{state}{rest}"), array);
    }
    file
}

/// Whether a leaf may be different on each rank because it is a slice.
pub fn is_slice(name: &str, array: &Array) -> bool {
    name.starts_with("optimizer.") && array.is_tensor() && !array.shape().is_empty()
}

/// A parameter's elements: which flat tensor has them, and where on each rank.
pub struct Place {
    pub group: usize,
    pub ranges: Vec<Range<usize>>,
}

pub struct Flat<'a> {
    pub ranks: &'a [Contents],
    /// In stage 3 each parameter is split over the ranks. Before it, each group is.
    pub splits_parameters: bool,
    path: &'static str,
    /// For each flat tensor of weights, its length on each rank.
    pub lengths: Vec<Vec<usize>>,
}

impl<'a> Flat<'a> {
    /// None if a group is spread over only some of the ranks, as a mixture of experts has it.
    pub fn of(ranks: &'a [Contents]) -> Option<Self> {
        let path = WEIGHTS.into_iter().find(|path| entries(&ranks[0], path).next().is_some())?;
        let lengths = |group| {
            let slices = ranks.iter().map(|rank| rank.leaves.get(&*format!("{path}.{group}")));
            slices.map(|slice| Some(slice?.elements())).collect()
        };
        let lengths = (0..).map_while(lengths).collect();
        let counts = integers(&ranks[0], "optimizer.partition_count");
        let has_experts =
            entries(&ranks[0], "optimizer.ds_zero_partition_groups").any(|(_, value)| {
                super::leaves::text(value).is_some_and(|text| text.contains("expert"))
            });
        (counts.iter().all(|&count| count == ranks.len()) && !has_experts).then_some(Self {
            ranks,
            splits_parameters: path == WEIGHTS[1],
            path,
            lengths,
        })
    }

    /// The places of parameters with so many elements, by group. None unless they fill the tensors.
    pub fn places(&self, groups: &[Vec<usize>]) -> Option<Vec<Place>> {
        if self.splits_parameters {
            return self.places_in_each_rank(&groups.concat());
        }
        let mut places = Vec::new();
        for (group, (counts, lengths)) in groups.iter().zip(&self.lengths).enumerate() {
            let path = format!("optimizer.param_alignment_paddings.{group}");
            let (paddings, mut start) = (integers(&self.ranks[0], &path), 0_usize);
            let total: usize = lengths.iter().sum();
            for (index, &count) in counts.iter().enumerate() {
                let end = start.checked_add(count).filter(|&end| end <= total)?;
                places.push(Place { group, ranges: spread(start..end, lengths) });
                start = end.checked_add(paddings.get(index).copied().unwrap_or(0))?;
            }
            // A group is padded to a multiple of twice the number of ranks.
            if start.div_ceil(2 * lengths.len()) != total.div_ceil(2 * lengths.len()) {
                return None;
            }
        }
        (groups.len() == self.lengths.len()).then_some(places)
    }

    fn places_in_each_rank(&self, counts: &[usize]) -> Option<Vec<Place>> {
        let (mut places, mut group, mut start) = (Vec::new(), 0, 0);
        for &count in counts {
            let length = count.div_ceil(self.ranks.len());
            while length > 0 && start == self.lengths.get(group)?[0] {
                (group, start) = (group + 1, 0);
            }
            if self.lengths.get(group)?.iter().any(|&own| own < start + length) {
                return None;
            }
            let own = |rank: usize| start..start + length.min(count.saturating_sub(rank * length));
            places.push(Place { group, ranges: (0..self.ranks.len()).map(own).collect() });
            start += length;
        }
        let held: usize = self.lengths.iter().skip(group).flatten().sum();
        (held == start * self.ranks.len()).then_some(places)
    }

    /// The name of a flat tensor of weights.
    pub fn weights(&self, group: usize) -> String {
        format!("{}.{group}", self.path)
    }

    /// The name and key of each entry of a group's state that has an element for each weight, or
    /// that is a single number.
    pub fn slots(&self, group: usize) -> Vec<(String, &'a str)> {
        let path = format!("optimizer.state.{group}");
        let named = entries(&self.ranks[0], &path).map(|(key, _)| (format!("{path}.{key}"), key));
        named.collect()
    }

    /// A parameter's part of the flat tensor `name`. None if that is not laid out like the weights.
    pub fn gather(&self, name: &str, place: &Place, shape: &[usize]) -> Option<Array> {
        let (dtype, mut parts) = (self.ranks[0].leaves.get(name)?.dtype(), Vec::new());
        let lengths = &self.lengths[place.group];
        for ((rank, range), &length) in self.ranks.iter().zip(&place.ranges).zip(lengths) {
            let slice = rank.leaves.get(name).filter(|slice| slice.dtype() == dtype)?;
            // The last ranks save their weights without the padding, and their state with it.
            if !(is_slice(name, slice) && (length..=lengths[0]).contains(&slice.elements())) {
                return None;
            }
            // Empty ranges are kept, so that every slice's checksum is verified.
            parts.push((slice.clone(), range.clone()));
        }
        Some(concatenate(dtype, shape, parts))
    }
}

/// The part of `range` that lies in each of a row of tensors with these lengths.
pub fn spread(range: Range<usize>, lengths: &[usize]) -> Vec<Range<usize>> {
    let mut before = 0;
    let own = lengths.iter().map(|&length| {
        let [start, end] = [range.start, range.end].map(|at| at.saturating_sub(before).min(length));
        before += length;
        start..end
    });
    own.collect()
}
