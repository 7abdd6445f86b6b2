//! A job's tensors at one moment: two statistics for each, and a digest for replicas that agree.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::Result;
use crate::state::history::{Moment, named_digest, short};
use crate::state::{Array, Name, State};

/// The maximum number of digests for one tensor. The last then covers all the replicas that are left.
const MAX_DIGESTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub job: Arc<str>,
    pub entry: usize,
    pub step: u64,
    pub replicas: usize,
    pub tensors: IndexMap<Name, Line>,
}

/// One tensor, as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Of its elements on all replicas, those that agree counted once.
    pub mean: String,
    pub rms: String,
    /// One digest for all replicas, or several such as `0,2-5:1a2b3c4d`.
    pub digests: Vec<String>,
}

/// By digest: an array, and the replicas that hold it.
type Holders<'a> = IndexMap<u64, (&'a Array, Vec<usize>)>;

impl Table {
    /// As for rows, the entry does not count.
    pub fn matches(&self, other: &Self) -> bool {
        (&self.job, self.step, self.replicas, &self.tensors)
            == (&other.job, other.step, other.replicas, &other.tensors)
    }

    pub fn of(moment: &Moment, state: &State) -> Result<Self> {
        let mut holders: IndexMap<&Name, Holders> = IndexMap::new();
        for (replica, tensors) in state.replicas.iter().enumerate() {
            for (name, array) in tensors {
                let by_digest = holders.entry(name).or_default();
                by_digest
                    .entry(named_digest(name, array)?)
                    .or_insert((array, Vec::new()))
                    .1
                    .push(replica);
            }
        }
        let replicas = state.replicas.len();
        let lines = holders
            .into_iter()
            .map(|(name, holders)| Ok((name.clone(), Line::of(holders, replicas)?)));
        Ok(Self {
            job: moment.job.clone(),
            entry: moment.entry,
            step: moment.step,
            replicas,
            tensors: lines.collect::<Result<_>>()?,
        })
    }
}

impl Line {
    fn of(holders: Holders, replicas: usize) -> Result<Self> {
        let (mut sum, mut squares, mut count) = (0.0, 0.0, 0);
        for (array, _) in holders.values() {
            for value in array.values()? {
                (sum, squares, count) = (sum + value, squares + value * value, count + 1);
            }
        }
        let groups =
            Vec::from_iter(holders.into_iter().map(|(digest, (_, holders))| (digest, holders)));
        let (own, rest) = groups.split_at(groups.len().min(MAX_DIGESTS) - 1);
        let digests = own.chunks(1).chain([rest]).map(|groups| {
            let digest =
                shortened(joined(&groups.iter().map(|(digest, _)| *digest).collect::<Vec<_>>()));
            let holders: Vec<usize> =
                groups.iter().flat_map(|(_, holders)| holders).copied().collect();
            if holders.len() == replicas { digest } else { format!("{}:{digest}", spans(holders)) }
        });
        let count = count.max(1) as f64;
        Ok(Self {
            mean: format!("{:.5e}", sum / count),
            rms: format!("{:.5e}", (squares / count).sqrt()),
            digests: digests.collect(),
        })
    }

    /// The digest that covers a replica, if that holds the tensor.
    pub fn digest_of(&self, replica: usize) -> Option<&str> {
        let covers = |span: &str| {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            first.parse().is_ok_and(|first: usize| first <= replica)
                && last.parse().is_ok_and(|last: usize| replica <= last)
        };
        self.digests.iter().find_map(|written| match written.split_once(':') {
            Some((spans, digest)) => spans.split(',').any(covers).then_some(digest),
            None => Some(written.as_str()),
        })
    }
}

fn spans(mut replicas: Vec<usize>) -> String {
    replicas.sort_unstable();
    let spans = replicas.chunk_by(|a, b| a + 1 == *b).map(|span| match span {
        [first, .., last] => format!("{first}-{last}"),
        _ => span[0].to_string(),
    });
    spans.collect::<Vec<_>>().join(",")
}

/// A digest as it is written. The run's own digest covers the bits that this leaves out.
pub fn shortened(digest: u64) -> String {
    format!("{:08x}", digest >> 32)
}

/// One digest for several, in their order. One alone stands for itself.
pub fn joined(digests: &[u64]) -> u64 {
    match digests {
        [only] => *only,
        _ => {
            short(blake3::Hasher::new().update(
                &digests.iter().flat_map(|digest| digest.to_le_bytes()).collect::<Vec<_>>(),
            ))
        }
    }
}
