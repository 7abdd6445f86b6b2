//! The tensors of every replica: which are the same, and how to make them the same.

use std::collections::HashMap;
use std::ops::{Add, Range};

use indexmap::{IndexMap, IndexSet};
use replicheck_kernels::order;

use super::{Array, Name};
use crate::Result;

/// One replica's tensors, in the order of their source.
pub type Tensors = IndexMap<Name, Array>;

/// What a job, a checkpoint or a training script holds at one time.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// At least one.
    pub replicas: Vec<Tensors>,
}

/// New values of some of a replica's tensors.
pub type Changes = Vec<(Name, Array)>;

impl State {
    pub fn single(tensors: Tensors) -> Self {
        Self { replicas: vec![tensors] }
    }

    /// Keeps the tensors whose names `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&Name) -> bool) {
        for tensors in &mut self.replicas {
            tensors.retain(|name, _| keep(name));
        }
    }

    /// The size of its tensors. One that neighbouring replicas share counts once.
    pub fn bytes(&self) -> u64 {
        let mut total = 0;
        for (replica, tensors) in self.replicas.iter().enumerate() {
            let previous = replica.checked_sub(1).map(|previous| &self.replicas[previous]);
            for (name, array) in tensors {
                let twin = previous.and_then(|previous| previous.get(name));
                let is_shared = twin.is_some_and(|twin| twin.is(array));
                total += size_of::<(Name, Array)>() + if is_shared { 0 } else { array.byte_len() };
            }
        }
        total as u64
    }

    /// The names under which some replica does not hold what replica 0 does.
    pub fn disagreements(&self) -> Result<Vec<Name>> {
        let (first, mut names) = (&self.replicas[0], IndexSet::new());
        for other in &self.replicas[1..] {
            for name in first.keys().chain(other.keys()) {
                let both = first.get(name).zip(other.get(name));
                if !both.map_or(Ok(false), |(a, b)| a.same(b))? {
                    names.insert(name.clone());
                }
            }
        }
        Ok(names.into_iter().collect())
    }

    /// Groups neighbouring replicas that have the same tensors under every name that `matters`.
    pub fn runs(&self, matters: impl Fn(&Name) -> bool) -> Result<Vec<Range<usize>>> {
        let same = |a: &Tensors, b: &Tensors| {
            let mut pairs = a.iter().zip(b);
            pairs.try_fold(a.len() == b.len(), |same, ((name, a), (other, b))| {
                Result::Ok(same && name == other && (a.is(b) || !matters(name) || a.same(b)?))
            })
        };
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (replica, tensors) in self.replicas.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if same(&self.replicas[replica - 1], tensors)? => run.end += 1,
                _ => runs.push(replica..replica + 1),
            }
        }
        Ok(runs)
    }

    /// Changes every replica, with one call of `work` for each group whose `reads` tensors are equal.
    pub fn update(
        &mut self,
        reads: impl Fn(&Name) -> bool,
        work: impl Fn(&Tensors) -> Result<Changes>,
    ) -> Result<()> {
        for run in self.runs(reads)? {
            let changes = work(&self.replicas[run.start])?;
            self.set(run, &changes);
        }
        Ok(())
    }

    /// Replaces every array. Those that a replica shares with the one before it stay shared.
    pub fn convert(&mut self, convert: impl Fn(&Name, &Array) -> Result<Array>) -> Result<()> {
        let mut latest: HashMap<Name, [Array; 2]> = HashMap::new();
        for (name, array) in self.replicas.iter_mut().flatten() {
            if !latest.get(name).is_some_and(|[before, _]| before.is(array)) {
                latest.insert(name.clone(), [array.clone(), convert(name, array)?]);
            }
            *array = latest[name][1].clone();
        }
        Ok(())
    }

    pub fn set(&mut self, replicas: Range<usize>, changes: &[(Name, Array)]) {
        for tensors in &mut self.replicas[replicas] {
            changes
                .iter()
                .for_each(|(name, array)| _ = tensors.insert(name.clone(), array.clone()));
        }
    }

    /// Gives every replica the `chosen` tensors of replica 0.
    pub fn broadcast(&mut self, chosen: impl Fn(&Name) -> bool) {
        let sent = self.replicas[0].iter().filter(|(name, _)| chosen(name));
        let sent: Changes = sent.map(|(name, array)| (name.clone(), array.clone())).collect();
        self.set(1..self.replicas.len(), &sent);
    }
}

/// The mean of `count` tensors of one shape: an `f32` sum in the usual tree, and then a division.
/// Like a framework's, it can change a value that is equal on all replicas.
pub fn mean(
    shape: &[usize],
    count: usize,
    term: impl Fn(usize) -> Result<Vec<f32>>,
) -> Result<Array> {
    let Sum(sum) = order::tree(0..count, &|index| Sum(term(index)));
    let mut sum = sum?;
    sum.iter_mut().for_each(|value| *value /= count as f32);
    Ok(Array::from_f32(shape, &sum))
}

struct Sum(Result<Vec<f32>>);

impl Default for Sum {
    fn default() -> Self {
        Self(Ok(Vec::new()))
    }
}

impl Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.and_then(|sum| Ok(sum.iter().zip(other.0?).map(|(a, b)| a + b).collect())))
    }
}
