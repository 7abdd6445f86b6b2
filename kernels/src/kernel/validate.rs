//! The conditions on shapes that every back end relies on. Each check gives its reason to refuse.

use super::layouts::{Lookup, MAX_AXES, Part, broadcast_shape};
use super::map::Map;
use super::shapes::{Conv, Groups, Planes, Pool, Window};

/// The maximum length of a slice of `f32`.
const MAX_ELEMENTS: usize = isize::MAX as usize / size_of::<f32>();

pub type Checked = Result<(), String>;

/// A tensor of this shape has at least one element, and its length does not overflow.
pub fn shape(sizes: &[usize]) -> Checked {
    if sizes.contains(&0) {
        return Err(format!("the shape {sizes:?} is empty"));
    }
    match sizes.iter().try_fold(1_usize, |product, &size| product.checked_mul(size)) {
        Some(..=MAX_ELEMENTS) => Ok(()),
        _ => Err(format!("the shape {sizes:?} is too large")),
    }
}

pub fn planes(planes: Planes) -> Checked {
    shape(&[planes.samples, planes.channels, planes.size])
}

pub fn gather(rows: &[u32], table_rows: usize, width: usize) -> Checked {
    shape(&[table_rows, width])?;
    shape(&[rows.len(), width])?;
    match rows.iter().find(|&&row| row as usize >= table_rows) {
        Some(row) => Err(format!("row {row} is outside a table of {table_rows} rows")),
        None => Ok(()),
    }
}

/// Two lists with one number for each axis.
fn axes(first: &[usize], second: &[usize]) -> Checked {
    if first.len() != second.len() {
        return Err(format!("{first:?} and {second:?} have different ranks"));
    }
    if !(1..=MAX_AXES).contains(&first.len()) {
        return Err(format!("the shape {first:?} does not have 1 to {MAX_AXES} axes"));
    }
    Ok(())
}

pub fn broadcast(map: Map, a: &[usize], b: &[usize]) -> Checked {
    if !map.is_binary() {
        return Err(format!("{map:?} has only one input"));
    }
    axes(a, b)?;
    shape(a)?;
    shape(b)?;
    if a.iter().zip(b).any(|(&a, &b)| a != b && a != 1 && b != 1) {
        return Err(format!("the shapes {a:?} and {b:?} do not broadcast"));
    }
    shape(&broadcast_shape(a, b))
}

pub fn copy(sizes: &[usize], strides: &[usize], offset: usize, len: usize) -> Checked {
    axes(sizes, strides)?;
    shape(sizes)?;
    shape(&[len])?;
    let reaches =
        sizes.iter().zip(strides).map(|(size, &stride)| (size - 1).saturating_mul(stride));
    let last = reaches.fold(offset, usize::saturating_add);
    if last >= len {
        return Err(format!("element {last} is outside an input of {len} elements"));
    }
    Ok(())
}

pub fn join(rows: usize, parts: &[Part]) -> Checked {
    if !parts.iter().any(|part| matches!(part, Part::Input(_))) {
        return Err("no part is an input".into());
    }
    if parts.contains(&Part::Input(0)) {
        return Err("an input is empty".into());
    }
    shape(&[rows, parts.iter().map(|part| part.width()).fold(0, usize::saturating_add)])
}

pub fn lookup(Lookup { batches, outer, size, count, inner }: Lookup) -> Checked {
    shape(&[batches, outer, size, inner])?;
    shape(&[batches, outer, count, inner])
}

pub fn groups(groups: &Groups) -> Checked {
    if groups.samples.contains(&0) {
        return Err("a group has no samples".into());
    }
    let samples = groups.samples.iter().fold(0_usize, |sum, &count| sum.saturating_add(count));
    shape(&[samples, groups.channels, groups.size])
}

fn window(window: &Window) -> Checked {
    let Window { input, kernel, stride, padding } = *window;
    if stride.contains(&0) {
        return Err(format!("the stride {stride:?} has a zero"));
    }
    let padded = [0, 1].map(|axis| input[axis].saturating_add(padding[axis].saturating_mul(2)));
    shape(&input)?;
    shape(&kernel)?;
    shape(&padded)?;
    if kernel[0] > padded[0] || kernel[1] > padded[1] {
        return Err(format!("the window {kernel:?} is larger than the padded input {padded:?}"));
    }
    Ok(())
}

pub fn conv(conv: &Conv) -> Checked {
    let Conv { inputs, outputs, groups, .. } = *conv;
    window(&conv.window)?;
    planes(conv.input())?;
    planes(conv.output())?;
    if !(inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups)) {
        return Err(format!("{groups} groups do not divide {inputs} and {outputs} channels"));
    }
    shape(&[outputs, inputs / groups, conv.window.taps()])
}

pub fn pool(pool: &Pool) -> Checked {
    let Window { kernel, padding, .. } = pool.window;
    window(&pool.window)?;
    if padding[0] > kernel[0] / 2 || padding[1] > kernel[1] / 2 {
        return Err(format!("the padding {padding:?} is more than half the window {kernel:?}"));
    }
    shape(&[pool.planes, pool.window.input_size()])?;
    shape(&[pool.planes, pool.window.output_size()])
}
