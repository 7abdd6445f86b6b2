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
    /// The widest gap among those.
    pub gap: Gap,
    /// `Close` or `Different`.
    pub verdict: Verdict,
}

/// The way in which a tensor differs. Each pair of things is the subject's and the reference's.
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
    /// In words, where the values are not at hand.
    Described(String),
}

impl Difference {
    /// A tensor that is `Different` on the given replicas, for a finding made by hand.
    pub fn new(name: impl Into<Name>, replicas: impl IntoIterator<Item = usize>, gap: Gap) -> Self {
        let pairs = replicas.into_iter().map(|replica| [replica; 2]).collect();
        Self { name: name.into(), pairs, gap, verdict: Verdict::Different }
    }

    pub fn component(&self) -> Component {
        self.name.component()
    }

    /// The replicas on which it differs, in order. Replica 0 stands in where a side has no such one.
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
            Self::Texts([opening(a)?, opening(b)?])
        } else if a.shape() == b.shape() {
            Self::Values { dtypes, distance: Distance::between(a, b)? }
        } else {
            Self::Shapes([a.shape().to_vec(), b.shape().to_vec()])
        })
    }

    /// The largest difference as a fraction of the largest magnitude; infinite where there is none.
    pub fn relative(&self) -> f64 {
        match self {
            Self::Values { distance, .. } => distance.relative(),
            _ => f64::INFINITY,
        }
    }

    /// The one with the larger difference, set against the largest magnitude in both.
    pub(super) fn or_wider(mut self, mut other: Self) -> Self {
        let wider = match (&mut self, &mut other) {
            (Self::Values { distance: ours, .. }, Self::Values { distance: theirs, .. }) => {
                ours.scale = ours.scale.max(theirs.scale);
                theirs.scale = ours.scale;
                theirs.largest > ours.largest
            }
            (ours, theirs) => theirs.relative() > ours.relative(),
        };
        if wider { other } else { self }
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

/// As much of a text as a table has room for.
fn opening(text: &Array) -> Result<String> {
    const ROOM: usize = 60;
    let mut chunks = text.chunks()?;
    let bytes = chunks.next_chunk()?.unwrap_or_default();
    let more = if bytes.len() > ROOM { "…" } else { "" };
    Ok(format!("{}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(ROOM)])))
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
