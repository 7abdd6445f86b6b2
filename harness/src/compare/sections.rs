//! Two arrays of one type and size, read side by side. Large ones are split over threads.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use crc32fast::Hasher;
use rayon::prelude::*;

use crate::Result;
use crate::state::{Array, Chunks, Seekable};

/// The bytes that one thread reads in a row: a multiple of every element's size.
const SECTION: usize = 1 << 22;

/// The same part of both arrays.
pub(super) struct Chunk<'a> {
    pub bytes: [&'a [u8]; 2],
    pub is_equal: bool,
}

/// Shows `visit` every chunk, with a `T` for each section of the arrays, and returns those in order.
/// None as soon as `visit` says no. Otherwise the arrays' checksums have been verified.
pub(super) fn fold<T: Default + Send>(
    arrays: [&Array; 2],
    visit: impl Fn(&mut T, Chunk) -> bool + Sync,
) -> Result<Option<Vec<T>>> {
    let [Some(a), Some(b)] = arrays.map(Array::seekable) else {
        let mut folded = T::default();
        let second = (!arrays[0].is(arrays[1])).then(|| arrays[1].chunks()).transpose()?;
        let is_whole = read(arrays[0].chunks()?, second, |chunk| visit(&mut folded, chunk))?;
        return Ok(is_whole.then(|| vec![folded]));
    };
    let (len, stopped) = (arrays[0].byte_len(), AtomicBool::new(false));
    let section = |index: usize| {
        let range = index * SECTION..len.min((index + 1) * SECTION);
        let second = (!arrays[0].is(arrays[1])).then(|| chunks(b, &range));
        let (mut folded, mut crcs) = (T::default(), Crcs::default());
        let wants_crc = a.wants_crc() || b.wants_crc();
        let is_whole = !stopped.load(Ordering::Relaxed)
            && read(chunks(a, &range), second, |chunk| {
                if wants_crc {
                    crcs.update(&chunk);
                }
                visit(&mut folded, chunk)
            })?;
        stopped.fetch_or(!is_whole, Ordering::Relaxed);
        Ok((folded, crcs))
    };
    let sections: Vec<Result<_>> =
        (0..len.div_ceil(SECTION)).into_par_iter().map(section).collect();
    let (folded, crcs): (Vec<_>, Vec<_>) = sections.into_iter().collect::<Result<_>>()?;
    if stopped.into_inner() {
        return Ok(None);
    }
    for (side, seekable) in [a, b].into_iter().enumerate() {
        let mut whole = Hasher::new();
        crcs.iter().for_each(|section: &Crcs| whole.combine(section.of(side)));
        seekable.offer_crc(whole.finalize());
        arrays[side].verify()?;
    }
    Ok(Some(folded))
}

fn chunks<'a>(seekable: &'a dyn Seekable, range: &Range<usize>) -> Chunks<'a> {
    Chunks::new(seekable.range(range.clone()), range.len())
}

/// Whether `visit` accepted every chunk. Without a `second`, the first is both sides.
fn read(
    mut first: Chunks,
    mut second: Option<Chunks>,
    mut visit: impl FnMut(Chunk) -> bool,
) -> Result<bool> {
    while let Some(a) = first.next_chunk()? {
        let b = second.as_mut().map(Chunks::next_chunk).transpose()?.flatten();
        if !visit(Chunk { bytes: [a, b.unwrap_or(a)], is_equal: b.is_none_or(|b| a == b) }) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Both sides' checksums of a section. While the bytes are equal, one is computed for both.
#[derive(Default)]
struct Crcs {
    first: Hasher,
    second: Option<Hasher>,
}

impl Crcs {
    fn update(&mut self, chunk: &Chunk) {
        if !chunk.is_equal || self.second.is_some() {
            self.second.get_or_insert_with(|| self.first.clone()).update(chunk.bytes[1]);
        }
        self.first.update(chunk.bytes[0]);
    }

    fn of(&self, side: usize) -> &Hasher {
        self.second.as_ref().filter(|_| side == 1).unwrap_or(&self.first)
    }
}
