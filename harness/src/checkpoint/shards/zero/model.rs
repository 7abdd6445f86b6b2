//! The parameters that a `model_states` file names, and their whole tensors.
//!
//! A state reads the same in every stage, so `ds_config.zero_optimization` is left out. If the
//! weights that stages 1 and 2 ran with are not the `f32` ones rounded, they are kept as
//! `optimizer.state.NAME.model_copy`.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::flat::{Flat, spread};
use super::leaves::{entries, sizes, text};
use crate::checkpoint::bytes::concatenate;
use crate::checkpoint::contents::{Contents, is_empty_container};
use crate::compare::{all_blocks, identical, same};
use crate::state::{Array, DType, Name, Tensors};
use crate::{Error, Result};

type Shapes<'a> = IndexMap<&'a str, Vec<usize>>;

#[derive(Default)]
pub struct Whole {
    pub tensors: Tensors,
    /// The leaves that they were made from.
    pub sources: HashSet<Name>,
    /// The parameters whose copy in the model's file has other values.
    pub other_copies: Vec<String>,
}

/// Weights below `module`, and each one's state below `optimizer.state`. None if the file names no
/// parameters. `models` has one file, or one for each rank.
pub fn whole_tensors(first: &Contents, models: &[Contents], flat: &Flat) -> Result<Option<Whole>> {
    let listed = |group: &String| {
        first.leaves.contains_key(&**group) || entries(first, group).next().is_some()
    };
    let paths = (0..).map(|group| format!("param_shapes.{group}")).take_while(listed);
    let groups: Vec<_> = paths.map(|path| shapes(first, &path)).collect();
    if groups.is_empty() {
        return Ok(None);
    }
    let misfit = || {
        Error::file(
            &first.files[0],
            "its parameters do not fit the slices in the optimizer's files",
        )
    };
    let counts = groups.iter().map(|group| group.values().map(|shape| elements(shape)).collect());
    let counts: Vec<_> = counts.collect::<Option<_>>().ok_or_else(misfit)?;
    let places = flat.places(&counts).ok_or_else(misfit)?;
    let slots: Vec<_> = (0..flat.lengths.len()).map(|group| flat.slots(group)).collect();
    let mut whole = Whole::default();
    for ((name, shape), place) in groups.iter().flatten().zip(&places) {
        let source = flat.weights(place.group);
        let weights = flat.gather(&source, place, shape).ok_or_else(misfit)?;
        whole.sources.insert(source.into());
        whole.set_weight(first, name, weights, flat)?;
        for (source, key) in &slots[place.group] {
            let array = match flat.gather(source, place, shape) {
                Some(array) => Some(array),
                None => common_number(source, flat.ranks)?,
            };
            if let Some(array) = array {
                whole.tensors.insert(format!("optimizer.state.{name}.{key}").into(), array);
                whole.sources.insert(source.as_str().into());
            }
        }
    }
    for (name, shape) in shapes(first, "frozen_param_shapes") {
        let weights = frozen(models, name, &shape).ok_or_else(misfit)?;
        whole.set_weight(first, name, weights, flat)?;
    }
    for (alias, original) in entries(first, "shared_params") {
        let original = text(original).map(|name| format!("module.{name}"));
        if let Some(weights) = original.and_then(|name| whole.tensors.get(&*name)) {
            whole.set_weight(first, alias, weights.clone(), flat)?;
        }
    }
    Ok(Some(whole))
}

impl Whole {
    /// Before stage 3 the model's file has a copy of its own, often in 16 bits. It is kept unless
    /// it follows from the weights, so that a state is the same in every stage.
    fn set_weight(
        &mut self,
        model: &Contents,
        name: &str,
        weights: Array,
        flat: &Flat,
    ) -> Result<()> {
        let path = format!("module.{name}");
        if let Some(copy) = model.leaves.get(&*path).filter(|_| !flat.splits_parameters)
            && !is_rounded_copy(copy, &weights)?
        {
            self.tensors.insert(format!("optimizer.state.{name}.model_copy").into(), copy.clone());
            self.other_copies.push(name.into());
        }
        self.tensors.insert(path.into(), weights);
        Ok(())
    }
}

fn is_rounded_copy(copy: &Array, weights: &Array) -> Result<bool> {
    let dtype = copy.dtype();
    if copy.shape() != weights.shape() || !dtype.is_float() {
        return Ok(false);
    }
    let (mut bytes, mut rounded) = (Vec::new(), Vec::new());
    all_blocks(copy, weights, |own, whole| {
        bytes.clear();
        rounded.clear();
        whole.iter().for_each(|&value| dtype.encode(value, &mut bytes));
        dtype.decode(&bytes, &mut rounded);
        own.iter().zip(&rounded).all(|(&a, &b)| same(a, b))
    })
}

/// A dictionary of shapes. Each length is a leaf, and a scalar's shape is an empty list.
fn shapes<'a>(file: &'a Contents, path: &str) -> Shapes<'a> {
    let mut shapes = Shapes::new();
    for (key, value) in entries(file, path) {
        match key.rsplit_once('.').filter(|_| !is_empty_container(value)) {
            Some((name, _)) => shapes.entry(name).or_default().extend(sizes(value)),
            None => _ = shapes.insert(key, Vec::new()),
        }
    }
    shapes
}

fn elements(shape: &[usize]) -> Option<usize> {
    DType::F64.bytes_in(shape).map(|_| shape.iter().product())
}

/// A number such as `step`, if all ranks agree on it.
fn common_number(name: &str, ranks: &[Contents]) -> Result<Option<Array>> {
    let first = &ranks[0].leaves[name];
    for rank in ranks {
        match rank.leaves.get(name) {
            Some(own) if own.shape().is_empty() && identical(first, own)? => {}
            _ => return Ok(None),
        }
    }
    Ok(Some(first.clone()))
}

/// A parameter that is not trained has its fragments in the model's files, padded at the end.
fn frozen(models: &[Contents], name: &str, shape: &[usize]) -> Option<Array> {
    let path = format!("frozen_param_fragments.{name}");
    let fragments = models.iter().map(|model| model.leaves.get(&*path).cloned());
    let fragments: Vec<_> = fragments.collect::<Option<_>>()?;
    let lengths: Vec<_> = fragments.iter().map(Array::elements).collect();
    let (dtype, count) = (fragments[0].dtype(), elements(shape)?);
    let fits = lengths.iter().all(|&length| length == count.div_ceil(lengths.len()))
        && fragments.iter().all(|fragment| fragment.dtype() == dtype);
    let parts = fragments.into_iter().zip(spread(0..count, &lengths));
    fits.then(|| concatenate(dtype, shape, parts.collect()))
}

/// Makes 16-bit buffers `f32`, as DeepSpeed's `zero_to_fp32.py` does. No value changes.
pub fn widen_buffers(model: &mut Contents) -> Result<()> {
    let names = entries(model, "buffer_names").filter_map(|(_, name)| text(name));
    for path in names.map(|name| format!("module.{name}")).collect::<Vec<_>>() {
        if let Some(buffer) = model.leaves.get_mut(&*path)
            && matches!(buffer.dtype(), DType::F16 | DType::BF16)
        {
            *buffer = buffer.cast(DType::F32)?;
        }
    }
    Ok(())
}
