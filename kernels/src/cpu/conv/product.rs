//! The product that all three kernels are: a source tensor, read in place, times packed panels.
//!
//! A panel holds a row of channels for each term. The *sums* hold such a row for each result.

use std::ops::Range;

use super::geometry::{Axis, Class, Grid, classes};
use super::panels::Panels;
use super::tile::{self, Operands, Tables};
use crate::cpu::threads::Span;

/// Rows of a panel that every tile uses before any goes on, so that they stay in cache.
const BLOCK: usize = 256;

/// A span cut evenly into spans of about `limit` places: several whole planes, or part of one.
pub struct Cuts {
    whole: Span,
    /// Planes and places in one cut.
    size: [usize; 2],
    in_plane: usize,
}

impl Cuts {
    pub fn new(whole: Span, limit: usize) -> Self {
        let even = |len: usize, limit: usize| len.div_ceil(len.div_ceil(limit.max(1)));
        let (planes, places) = (whole.planes.len(), whole.places.len());
        let size = [even(planes, limit / places), even(places, limit)];
        Self { in_plane: places.div_ceil(size[1]), size, whole }
    }

    pub fn count(&self) -> usize {
        self.whole.planes.len().div_ceil(self.size[0]) * self.in_plane
    }

    /// Places in the largest cut.
    pub fn largest(&self) -> usize {
        self.size[0] * self.size[1]
    }

    pub fn get(&self, index: usize) -> Span {
        let piece = |range: &Range<usize>, index: usize, size: usize| {
            range.start + index * size..range.end.min(range.start + (index + 1) * size)
        };
        Span {
            planes: piece(&self.whole.planes, index / self.in_plane, self.size[0]),
            places: piece(&self.whole.places, index % self.in_plane, self.size[1]),
        }
    }
}

/// What the results and terms of a kernel read.
pub struct Product {
    panels: Panels,
    classes: Vec<Class>,
    /// The elements of the source between two planes of results, and two planes of terms.
    strides: [usize; 2],
}

/// The tables of one side, kept for as long as spans have the same shape.
#[derive(Default)]
struct Side {
    shape: (usize, Range<usize>),
    tables: Tables,
}

/// What one thread keeps between its calls on one product.
#[derive(Default)]
pub struct Lists([Side; 2]);

impl Product {
    pub fn new(panels: &Panels, axes: &[Axis; 2], strides: [usize; 2]) -> Self {
        Self { panels: *panels, classes: classes(axes), strides }
    }

    fn list(&self, side: &mut Side, span: &Span, stride: usize, grid: fn(&Class) -> &Grid) {
        let shape = (span.planes.len(), span.places.clone());
        if side.shape != shape {
            side.shape = shape;
            side.tables.clear();
            for class in &self.classes {
                side.tables
                    .push(|entries| grid(class).list(span, stride, self.panels.row_len, entries));
            }
        }
    }

    /// Fills `sums` with the chains of `results` over `terms`, whose rows `panel` holds.
    pub fn multiply(
        &self,
        Lists([of_results, of_terms]): &mut Lists,
        [results, terms]: [&Span; 2],
        [source, mut panel]: [&[f32]; 2],
        sums: &mut [f32],
    ) {
        let Panels { level, row_len, depthwise, .. } = self.panels;
        self.list(of_results, results, self.strides[0], |class| &class.results);
        let blocks = Cuts::new(terms.clone(), BLOCK);
        for index in 0..blocks.count() {
            let block = blocks.get(index);
            self.list(of_terms, &block, self.strides[1], |class| &class.terms);
            let start =
                results.planes.start * self.strides[0] + block.planes.start * self.strides[1];
            let operands = Operands {
                source: &source[start * self.panels.element()..],
                panel,
                row_len,
                depthwise,
                fresh: index == 0,
            };
            for (results, terms) in of_results.tables.iter().zip(of_terms.tables.iter()) {
                tile::multiply(level, operands, results, terms, sums);
            }
            panel = &panel[block.len() * row_len..];
        }
    }
}
