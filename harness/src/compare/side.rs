//! The two sides of a comparison.

use std::ops::{Index, IndexMut};

/// One side of a comparison. It indexes any pair that is ordered as subject, reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// What is checked, such as the restored job.
    Subject,
    /// What it should match.
    Reference,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Subject, Self::Reference];

    pub fn other(self) -> Self {
        match self {
            Self::Subject => Self::Reference,
            Self::Reference => Self::Subject,
        }
    }

    /// The first side for which `test` is true.
    pub fn find(mut test: impl FnMut(Self) -> bool) -> Option<Self> {
        Self::BOTH.into_iter().find(|&side| test(side))
    }

    /// The side with the larger value, or the subject if they are equal.
    pub fn with_larger<T: PartialOrd>([subject, reference]: [T; 2]) -> Self {
        if reference > subject { Self::Reference } else { Self::Subject }
    }
}

impl<T> Index<Side> for [T; 2] {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> IndexMut<Side> for [T; 2] {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}
