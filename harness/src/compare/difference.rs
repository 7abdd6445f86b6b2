//! One tensor that differs.

use super::{Criteria, Distance, Verdict};
use crate::Result;
use crate::state::{Array, Component, DType, Name};

/// A replica of the subject, and the replica of the reference that it is compared with.
pub type Pair = [usize; 2];

/// A tensor that differs between the subject and the reference.
#[derive(Clone, Debug)]
pub struct Difference {
    pub name: Name,
    /// Where it differs; never empty.
    pub pairs: Vec<Pair>,
    /// The largest gap among those pairs.
    pub gap: Gap,
    /// `Close` or `Different`.
    pub verdict: Verdict,
}

/// How a tensor differs. Each pair holds the subject's value, then the reference's.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    Values {
        dtypes: [DType; 2],
        distance: Distance,
    },
    Texts([String; 2]),
    Shapes([Vec<usize>; 2]),
    OnlyInSubject,
    OnlyInReference,
    /// A description, if the values are not available.
    Described(String),
}

impl Difference {
    /// A tensor that is `Different` on the given replicas.
    pub fn new(name: impl Into<Name>, replicas: impl IntoIterator<Item = usize>, gap: Gap) -> Self {
        let pairs = replicas.into_iter().map(|replica| [replica; 2]).collect();
        Self { name: name.into(), pairs, gap, verdict: Verdict::Different }
    }

    pub fn component(&self) -> Component {
        self.name.component()
    }

    /// The replicas on which it differs, in order.
    pub fn replicas(&self) -> Vec<usize> {
        let mut replicas: Vec<usize> = self.pairs.iter().map(|&[a, b]| a.max(b)).collect();
        replicas.sort_unstable();
        replicas.dedup();
        replicas
    }
}

impl Gap {
    /// The gap between two arrays that are known not to be identical.
    pub fn between(a: &Array, b: &Array) -> Result<Self> {
        let dtypes = [a.dtype(), b.dtype()];
        Ok(if dtypes == [DType::Text; 2] {
            Self::Texts([start_of(a)?, start_of(b)?])
        } else if a.shape() == b.shape() {
            Self::Values { dtypes, distance: Distance::between(a, b)? }
        } else {
            Self::Shapes([a.shape().to_vec(), b.shape().to_vec()])
        })
    }

    /// The largest difference as a fraction of the largest magnitude. Infinite if it is not a number.
    pub fn relative(&self) -> f64 {
        match self {
            Self::Values { distance, .. } => distance.relative(),
            _ => f64::INFINITY,
        }
    }

    /// The gap with the larger difference, relative to the largest magnitude in both.
    pub(super) fn or_larger(mut self, mut other: Self) -> Self {
        let is_larger = match (&mut self, &mut other) {
            (Self::Values { distance: ours, .. }, Self::Values { distance: theirs, .. }) => {
                ours.scale = ours.scale.max(theirs.scale);
                theirs.scale = ours.scale;
                theirs.largest > ours.largest
            }
            (ours, theirs) => theirs.relative() > ours.relative(),
        };
        if is_larger { other } else { self }
    }

    pub(super) fn verdict(&self, name: &Name, array: &Array, criteria: &Criteria) -> Verdict {
        match self {
            Self::Values { distance, .. } if criteria.tolerates(name, array, distance) => {
                Verdict::Close
            }
            _ => Verdict::Different,
        }
    }
}

/// The start of a text, short enough for a table.
fn start_of(text: &Array) -> Result<String> {
    const MAX_BYTES: usize = 60;
    let mut chunks = text.chunks()?;
    let bytes = chunks.next_chunk()?.unwrap_or_default();
    let more = if bytes.len() > MAX_BYTES { "…" } else { "" };
    Ok(format!("{}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::Pairing;
    use crate::state::State;

    #[test]
    fn the_gap_is_the_largest_on_any_replica() {
        let state = |values: [f32; 2]| {
            let replica = |value| [("model.w".into(), Array::from_f32(&[], &[value]))].into();
            State { replicas: values.map(replica).into() }
        };
        let (a, b) = (state([0.5, 8.0]), state([1.0, 10.0]));
        let found = Pairing::between(&a, &b).compare(&Criteria::default(), &()).unwrap();
        let Gap::Values { distance, .. } = &found.differences[0].gap else { panic!("{found:?}") };
        assert_eq!((distance.largest, distance.relative()), (2.0, 0.2));
    }
}
