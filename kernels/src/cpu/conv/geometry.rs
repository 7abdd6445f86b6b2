//! Which element of a source plane each term of each result reads.
//!
//! | Kernel | Results | Terms | Source |
//! |---|---|---|---|
//! | forward | output places | taps | `x` |
//! | input gradient | input places | taps | `dy` |
//! | weight gradient | taps | output places | `x` |
//!
//! Results that have the same terms form a [`Class`], within which an element's offset is the sum
//! of one for the result and one for the term. So no unrolled copy of the source is needed.

use std::ops::Range;

use crate::Window;
use crate::cpu::threads::Span;

/// One axis: result `r` and term `t` read element `(r · per_result + t · per_term + shift) / divisor`,
/// and read nothing where that is not an integer.
#[derive(Clone, Copy)]
pub struct Axis {
    pub results: usize,
    pub terms: usize,
    /// Elements in the source.
    pub source: usize,
    per_result: isize,
    per_term: isize,
    shift: isize,
    divisor: usize,
}

impl Axis {
    pub fn forward(window: &Window) -> [Self; 2] {
        let output = window.output();
        [0, 1].map(|axis| Self {
            results: output[axis],
            terms: window.kernel[axis],
            source: window.input[axis],
            per_result: window.stride[axis] as isize,
            per_term: 1,
            shift: -(window.padding[axis] as isize),
            divisor: 1,
        })
    }

    pub fn input_gradient(window: &Window) -> [Self; 2] {
        Self::forward(window).map(|axis| Self {
            results: axis.source,
            source: axis.results,
            per_result: 1,
            per_term: -1,
            shift: -axis.shift,
            divisor: axis.per_result as usize,
            ..axis
        })
    }

    pub fn weight_gradient(window: &Window) -> [Self; 2] {
        Self::forward(window).map(|axis| Self {
            results: axis.terms,
            terms: axis.results,
            per_result: axis.per_term,
            per_term: axis.per_result,
            ..axis
        })
    }

    fn numerator(&self, result: usize, term: usize) -> isize {
        result as isize * self.per_result + term as isize * self.per_term + self.shift
    }

    /// How far the terms reach before the source's first element, and past its last.
    pub fn margins(&self) -> [usize; 2] {
        let ends = |result| [self.numerator(result, 0), self.numerator(result, self.terms - 1)];
        let ([a, b], [c, d]) = (ends(0), ends(self.results - 1));
        let beyond = |reach: isize| reach.max(0) as usize / self.divisor;
        [beyond(-a.min(b)), beyond(c.max(d)).saturating_sub(self.source - 1)]
    }

    /// A range that holds every element of the source that these results and terms read.
    pub fn reach(&self, results: Range<usize>, terms: Range<usize>) -> Range<usize> {
        let ends = |result| [terms.start, terms.end - 1].map(|term| self.numerator(result, term));
        let ([a, b], [c, d]) = (ends(results.start), ends(results.end - 1));
        let element = |numerator: isize| numerator.max(0) as usize / self.divisor;
        self.source.min(element(a.min(b)))..self.source.min(element(c.max(d)) + 1)
    }

    /// The axis over a source that has been given its margins.
    pub fn padded(self) -> Self {
        let [before, after] = self.margins();
        let shift = self.shift + (before * self.divisor) as isize;
        Self { source: before + self.source + after, shift, ..self }
    }

    /// The first term of `result` that lies within the source, and how many do.
    fn terms_within(&self, result: usize) -> (usize, usize) {
        let (origin, last) = (self.numerator(result, 0), (self.source - 1) * self.divisor);
        let (step, pace) = (self.divisor as isize, self.per_term);
        let (first, end) = if pace > 0 {
            (-origin.div_euclid(pace), (last as isize - origin).div_euclid(pace) + 1)
        } else {
            ((origin - last as isize).max(origin.rem_euclid(step)), origin + 1)
        };
        let (first, end) = (first.max(0), end.min(self.terms as isize));
        if first < end {
            (first as usize, ((end - first) as usize).div_ceil(self.divisor))
        } else {
            (0, 0)
        }
    }

    /// The results, and their terms, of each class along this axis.
    fn classes(&self) -> Vec<[Run; 2]> {
        let mut classes: Vec<[Run; 2]> = Vec::new();
        let step = self.divisor;
        for phase in 0..step.min(self.results) {
            let mut previous = None;
            for result in (phase..self.results).step_by(step) {
                let within @ (first, count) = self.terms_within(result);
                match classes.last_mut() {
                    Some([results, _]) if previous == Some(within) => results.count += 1,
                    _ => {
                        // Terms count from the lowest element that they read, and none is negative.
                        let back = if self.per_term < 0 { count.saturating_sub(1) } else { 0 };
                        let lowest = self.numerator(result, first + back * step) / step as isize;
                        let (source, pace) = (lowest.max(0) as usize, self.per_result);
                        classes.push([
                            Run { first: result, count: 1, step, source, pace },
                            Run { first, count, step, source: back, pace: self.per_term },
                        ]);
                    }
                }
                previous = Some(within);
            }
        }
        classes
    }
}

/// Evenly spaced results or terms along one axis, and their evenly spaced offsets in the source.
#[derive(Clone, Copy)]
struct Run {
    first: usize,
    count: usize,
    step: usize,
    source: usize,
    pace: isize,
}

impl Run {
    /// The members that lie in `range`, each with its offset.
    fn within(self, range: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let rank = |bound: usize| {
            let distance = bound.saturating_sub(self.first);
            self.count.min(if self.step == 1 { distance } else { distance.div_ceil(self.step) })
        };
        (rank(range.start)..rank(range.end)).map(move |rank| {
            (
                self.first + rank * self.step,
                self.source.wrapping_add_signed(rank as isize * self.pace),
            )
        })
    }
}

/// A result or a term.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Its offset in the source.
    pub source: usize,
    /// Where its row begins: in the sums for a result, and in the panel for a term.
    pub row: usize,
}

/// The results or the terms of a class.
#[derive(Clone, Copy)]
pub struct Grid {
    runs: [Run; 2],
    /// The width of the plane that they are picked from.
    width: usize,
    /// The width of a source plane.
    pitch: usize,
}

impl Grid {
    /// Appends its members within `span`, in order. Offsets count from the span's first plane,
    /// whose next lies `stride` further in the source, and rows of `row_len` from its first place.
    pub fn list(&self, span: &Span, stride: usize, row_len: usize, entries: &mut Vec<Entry>) {
        let (places, start) = (&span.places, entries.len());
        for (y, above) in self.runs[0].within(span.rows(self.width)) {
            let left = y * self.width;
            let columns = self.runs[1].within(places.start.saturating_sub(left)..places.end - left);
            entries.extend(columns.map(|(x, before)| Entry {
                source: above * self.pitch + before,
                row: (left + x - places.start) * row_len,
            }));
        }
        let count = entries.len() - start;
        entries.reserve(count * (span.planes.len() - 1));
        for before in start..start + count * (span.planes.len() - 1) {
            let Entry { source, row } = entries[before];
            entries.push(Entry { source: source + stride, row: row + places.len() * row_len });
        }
    }
}

/// Results that have the same terms.
pub struct Class {
    pub results: Grid,
    pub terms: Grid,
}

/// Every result is in one class. Terms outside the source are left out.
pub fn classes([down, across]: &[Axis; 2]) -> Vec<Class> {
    let columns = across.classes();
    let class = |row: [Run; 2], column: &[Run; 2]| {
        let grid = |side: usize, width| Grid {
            runs: [row[side], column[side]],
            width,
            pitch: across.source,
        };
        Class { results: grid(0, across.results), terms: grid(1, across.terms) }
    };
    let rows = down.classes().into_iter();
    rows.flat_map(|row| columns.iter().map(move |column| class(row, column))).collect()
}
