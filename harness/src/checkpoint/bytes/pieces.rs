//! An array that was saved as boxes of elements, each on its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{BufReader, Read};
use std::sync::OnceLock;

use super::{Span, blocks};
use crate::Result;
use crate::state::{Array, Element, Storage};

const BLOCK: usize = 1 << 18;
const BAD_SHARDS: &str = "has shards that are missing, overlap or lie outside it";

pub struct Piece {
    pub offsets: Vec<usize>,
    pub shape: Vec<usize>,
    pub saved: Span,
}

/// The array that `pieces`, none of them empty, tile, or why they do not. `load` reads a piece
/// once it is needed.
pub fn assemble(
    name: &str,
    element: Element,
    shape: &[usize],
    pieces: Vec<Piece>,
    load: fn(&Span) -> Result<Array>,
) -> std::result::Result<Array, String> {
    let len = element.dtype().bytes_in(&element.held_shape(shape));
    let len = len.ok_or_else(|| format!("has the impossible size {shape:?}"))?;
    let covered = pieces.iter().try_fold(0_u64, |covered, piece| {
        let mut axes = piece.offsets.iter().zip(&piece.shape).zip(shape);
        let fits = [piece.offsets.len(), piece.shape.len()] == [shape.len(); 2]
            && axes.all(|((offset, &length), &whole)| offset.saturating_add(length) <= whole);
        let len = fits.then(|| piece.shape.iter().product::<usize>() * element.size())?;
        covered.checked_add(len as u64)
    });
    if covered != Some(len) {
        return Err(BAD_SHARDS.into());
    }
    let pieces = pieces.into_iter().map(|piece| (piece, OnceLock::new())).collect();
    let storage = Tiled { name: name.into(), element, shape: shape.into(), pieces, load };
    Ok(element.array(shape, storage))
}

struct Tiled {
    name: String,
    element: Element,
    shape: Vec<usize>,
    pieces: Vec<(Piece, OnceLock<Result<Array>>)>,
    load: fn(&Span) -> Result<Array>,
}

impl Tiled {
    fn piece(&self, index: usize) -> Result<&Array> {
        let (piece, loaded) = &self.pieces[index];
        let array =
            loaded.get_or_init(|| (self.load)(&piece.saved)).as_ref().map_err(Clone::clone)?;
        let expected = (self.element.dtype(), self.element.held_shape(&piece.shape));
        if (array.dtype(), array.shape().to_vec()) != expected {
            let reason = format!("a shard of `{}` is {array:?}, unlike its metadata", self.name);
            return Err(piece.saved.error(reason));
        }
        Ok(array)
    }

    fn reader(&self, index: usize) -> Result<impl Read> {
        Ok(BufReader::with_capacity(1 << 14, self.piece(index)?.open()?))
    }

    /// Where in the whole array a piece's element number `done` lies, and how many elements from
    /// it on are neighbours there too. None once the piece is used up.
    fn run(&self, index: usize, done: usize) -> Option<(usize, usize)> {
        let Piece { offsets, shape, .. } = &self.pieces[index].0;
        let (mut rest, mut position, mut stride, mut run) = (done, 0, 1, 1);
        for axis in (0..shape.len()).rev() {
            position += (offsets[axis] + rest % shape[axis]) * stride;
            run *= if run == stride { shape[axis] } else { 1 };
            (rest, stride) = (rest / shape[axis], stride * self.shape[axis]);
        }
        (rest == 0).then(|| (position, run - done % run))
    }
}

impl Storage for Tiled {
    /// Each piece is read once, in its own order, and the runs are merged by their positions.
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        let next = |index, done| self.run(index, done).map(|run| Reverse((run, index, done)));
        let mut queue: BinaryHeap<_> =
            (0..self.pieces.len()).filter_map(|at| next(at, 0)).collect();
        let mut readers: Vec<_> = self.pieces.iter().map(|_| None).collect();
        let (mut position, size) = (0, self.element.size());
        Ok(blocks(move |block| {
            while block.len() < BLOCK
                && let Some(Reverse(((start, run), index, done))) = queue.pop()
            {
                let saved = &self.pieces[index].0.saved;
                if start != position {
                    return Err(saved.error(format!("`{}` {BAD_SHARDS}", self.name)));
                }
                let mut reader = readers[index].take().map_or_else(|| self.reader(index), Ok)?;
                let (count, filled) = (run.min(BLOCK / size), block.len());
                block.resize(filled + count * size, 0);
                reader.read_exact(&mut block[filled..]).map_err(|error| saved.unreadable(error))?;
                position += count;
                if let Some(later) = next(index, done + count) {
                    queue.push(later);
                    readers[index] = Some(reader);
                }
            }
            Ok(())
        }))
    }

    fn verify(&self) -> Result<()> {
        (0..self.pieces.len()).try_for_each(|index| self.piece(index)?.verify())
    }
}
