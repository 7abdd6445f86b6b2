//! The innermost loop of every convolution: a tile of chains, held in registers.

use super::geometry::Entry;
use crate::cpu::simd::{Level, MAX_LANES, Vector, with_vector};

/// Results in a tile. With four vectors each they fill 32 registers, and with two, 16.
const TALL: usize = 6;
/// Results in a depthwise tile, which have one vector each. All the taps of a 3 × 3 window fit.
const TALL_DEPTHWISE: usize = 9;
/// Results in the tiles that take what is left over.
const SHORT: usize = 2;

/// What every `row_len` divides.
pub const MAX_ROW: usize = 4 * MAX_LANES;

/// The length of a panel's rows: as few vectors as hold `channels`, and no more than a tile can.
pub fn row_len(level: Level, channels: usize) -> usize {
    let (lanes, limit) = with_vector!(level, V => (V::LANES, V::REGISTERS / 8));
    lanes * channels.div_ceil(lanes).next_power_of_two().min(limit)
}

/// Entries, and the largest offset and row among them.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    entries: &'a [Entry],
    largest: Entry,
}

/// Tables that lie end to end.
#[derive(Default)]
pub struct Tables {
    entries: Vec<Entry>,
    ends: Vec<(usize, Entry)>,
}

impl Tables {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.ends.clear();
    }

    /// Adds a table of the entries that `list` appends.
    pub fn push(&mut self, list: impl FnOnce(&mut Vec<Entry>)) {
        let start = self.entries.len();
        list(&mut self.entries);
        let own = self.entries[start..].iter();
        let largest = own.fold(Entry { source: 0, row: 0 }, |limit, entry| Entry {
            source: limit.source.max(entry.source),
            row: limit.row.max(entry.row),
        });
        self.ends.push((self.entries.len(), largest));
    }

    pub fn iter(&self) -> impl Iterator<Item = Table<'_>> {
        self.ends.iter().scan(0, |start, &(end, largest)| {
            Some(Table { entries: &self.entries[std::mem::replace(start, end)..end], largest })
        })
    }
}

/// What a tile reads: elements of `source`, and whole rows of `panel`.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub source: &'a [f32],
    pub panel: &'a [f32],
    pub row_len: usize,
    /// Whether an element of `source` is a row, of one vector, in place of one value for all lanes.
    pub depthwise: bool,
    /// Whether the chains begin here, at +0.
    pub fresh: bool,
}

/// Continues each result's row of chains through the terms:
/// `sums[result.row + i] += source[result.source + term.source] · panel[term.row + i]`.
///
/// Deterministic because a lane holds one whole chain, and takes its terms in order.
pub fn multiply(level: Level, operands: Operands, results: Table, terms: Table, sums: &mut [f32]) {
    if results.entries.is_empty() || (terms.entries.is_empty() && !operands.fresh) {
        return;
    }
    let Operands { source, panel, row_len, depthwise, .. } = operands;
    let elements = if depthwise { source.len() / row_len } else { source.len() };
    assert!(results.largest.row + row_len <= sums.len());
    assert!(
        terms.entries.is_empty()
            || (results.largest.source + terms.largest.source < elements
                && terms.largest.row + row_len <= panel.len())
    );
    let (results, terms, sums) = (results.entries, terms.entries, sums.as_mut_ptr());
    // SAFETY: the largest entries were just checked against all three slices.
    with_vector!(level, V => unsafe {
        match row_len / V::LANES {
            1 if depthwise => tiles::<V, 1, true>(operands, results, terms, sums),
            1 => tiles::<V, 1, false>(operands, results, terms, sums),
            2 => tiles::<V, 2, false>(operands, results, terms, sums),
            4 if V::REGISTERS >= 32 => tiles::<V, 4, false>(operands, results, terms, sums),
            _ => unreachable!("`row_len` gives no other length"),
        }
    });
}

/// # Safety
/// As [`Vector`], with every entry in bounds for rows of `WIDE` vectors.
#[inline(always)]
unsafe fn tiles<V: Vector, const WIDE: usize, const DEPTHWISE: bool>(
    operands: Operands,
    mut results: &[Entry],
    terms: &[Entry],
    sums: *mut f32,
) {
    while !results.is_empty() {
        // SAFETY: the caller's promise covers every result.
        let done = unsafe {
            if DEPTHWISE && results.len() > TALL {
                tile::<V, TALL_DEPTHWISE, WIDE, DEPTHWISE>(operands, results, terms, sums)
            } else if results.len() > TALL - SHORT {
                tile::<V, TALL, WIDE, DEPTHWISE>(operands, results, terms, sums)
            } else {
                tile::<V, SHORT, WIDE, DEPTHWISE>(operands, results, terms, sums)
            }
        };
        results = &results[done..];
    }
}

/// Works on the first `ROWS` results, and returns how many there were. Where there are too few,
/// the last is repeated for the rest, and is written again with the same bits.
///
/// # Safety
/// As [`tiles`].
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const WIDE: usize, const DEPTHWISE: bool>(
    operands: Operands,
    results: &[Entry],
    terms: &[Entry],
    sums: *mut f32,
) -> usize {
    let result = |row: usize| results[row.min(results.len() - 1)];
    let values = if DEPTHWISE { V::LANES } else { 1 };
    // SAFETY: every address is that of an entry, which the caller guarantees to be in bounds.
    unsafe {
        let mut chains = [[V::splat(0.0); WIDE]; ROWS];
        let mut sources = [operands.source.as_ptr(); ROWS];
        for row in 0..ROWS {
            sources[row] = sources[row].wrapping_add(result(row).source * values);
            if !operands.fresh {
                for (vector, chain) in chains[row].iter_mut().enumerate() {
                    *chain = V::load(sums.add(result(row).row + vector * V::LANES));
                }
            }
        }
        for term in terms {
            let mut factors = [V::splat(0.0); WIDE];
            for (vector, factor) in factors.iter_mut().enumerate() {
                *factor = V::load(operands.panel.as_ptr().add(term.row + vector * V::LANES));
            }
            for row in 0..ROWS {
                let element = sources[row].add(term.source * values);
                let element = if DEPTHWISE { V::load(element) } else { V::splat(*element) };
                for vector in 0..WIDE {
                    chains[row][vector] = element.mul_add(factors[vector], chains[row][vector]);
                }
            }
        }
        for (row, chains) in chains.iter().enumerate() {
            for (vector, chain) in chains.iter().enumerate() {
                chain.store(sums.add(result(row).row + vector * V::LANES));
            }
        }
    }
    ROWS.min(results.len())
}
