//! Transposing a matrix, a square of vectors at a time.

use super::simd::{Level, MAX_LANES, Vector, with_vector};
use super::threads::Shared;

/// Writes the transpose of a matrix of `rows` by `columns`. Each side is given with the distance
/// between its rows, and the target with the place where it begins.
///
/// # Safety
/// Nothing else may use the target's `columns` by `rows` elements meanwhile.
pub unsafe fn transpose(
    level: Level,
    [rows, columns]: [usize; 2],
    (source, from_pitch): (&[f32], usize),
    (target, start, to_pitch): (&Shared, usize, usize),
) {
    let from = source[..(rows - 1) * from_pitch + columns].as_ptr();
    let to = target.pointer(start..start + (columns - 1) * to_pitch + rows);
    let contiguous = (columns == 1 && from_pitch == 1) || (rows == 1 && to_pitch == 1);
    if contiguous {
        // SAFETY: both sides were checked to hold the matrix, and the source is borrowed.
        return unsafe { to.copy_from_nonoverlapping(from, rows * columns) };
    }
    with_vector!(level, V => {
        // The inner loop runs along the side whose rows are far apart, and may be far from cache.
        let counts = [rows.div_ceil(V::LANES), columns.div_ceil(V::LANES)];
        let along_source = from_pitch > to_pitch;
        for outer in 0..counts[usize::from(!along_source)] {
            for inner in 0..counts[usize::from(along_source)] {
                let (row, column) = if along_source { (outer, inner) } else { (inner, outer) };
                let (row, column) = (row * V::LANES, column * V::LANES);
                let shape = [V::LANES.min(rows - row), V::LANES.min(columns - column)];
                // SAFETY: the square lies in the matrix, which both sides were checked to hold.
                unsafe {
                    let from = (from.add(row * from_pitch + column), from_pitch);
                    let to = (to.add(column * to_pitch + row), to_pitch);
                    if shape == [V::LANES; 2] {
                        square::<V>([V::LANES; 2], from, to);
                    } else {
                        square::<V>(shape, from, to);
                    }
                }
            }
        }
    });
}

/// Transposes at most one vector's length each way, in registers.
///
/// # Safety
/// As [`Vector`], with both sides valid for the shape.
#[inline(always)]
unsafe fn square<V: Vector>(
    [rows, columns]: [usize; 2],
    (from, from_pitch): (*const f32, usize),
    (to, to_pitch): (*mut f32, usize),
) {
    // SAFETY: only elements within the shape are read and written.
    unsafe {
        let mut vectors = [V::splat(0.0); MAX_LANES];
        for (row, vector) in vectors[..V::LANES].iter_mut().enumerate() {
            let from = from.add(row.min(rows - 1) * from_pitch);
            *vector =
                if columns == V::LANES { V::load(from) } else { V::load_first(from, columns) };
        }
        // Each perfect shuffle rotates the bits of an element's index by one.
        for _ in 0..V::LANES.ilog2() {
            let before = vectors;
            for pair in 0..V::LANES / 2 {
                [vectors[2 * pair], vectors[2 * pair + 1]] =
                    before[pair].interleave(before[pair + V::LANES / 2]);
            }
        }
        for (column, vector) in vectors[..V::LANES].iter().enumerate() {
            if column < columns {
                let to = to.add(column * to_pitch);
                if rows == V::LANES { vector.store(to) } else { vector.store_first(to, rows) }
            }
        }
    }
}
