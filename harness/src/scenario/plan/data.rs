//! The samples, checked against the model.

use super::synthetic;
use crate::checkpoint;
use crate::model::{Input, Model, as_floats};
use crate::scenario::ScenarioText;
use crate::scenario::format::{DataKeys, Loss};
use crate::state::{Array, DType, Tensors};
use crate::support::keys::{self, Checked, MAX_ELEMENTS, Numbers, Problem, Within, some_of};
use crate::support::memory::require_memory;
use crate::support::text::count;

pub struct Data {
    /// The table that holds it: `data` or `eval_data`.
    key: &'static str,
    pub samples: usize,
    /// One for each of the model's, of any numeric type, sample after sample.
    pub inputs: Vec<Array>,
    /// Each sample's class, or why `y` holds none.
    labels: Result<Vec<f32>, String>,
    /// The targets of `mse`. `None` means zero.
    pub targets: Option<Array>,
    /// What a file gave, for the plan's fingerprint.
    pub(super) from_file: Tensors,
}

impl Data {
    pub(super) fn read(
        keys: &DataKeys,
        model: &Model,
        source: &ScenarioText,
        seed: u64,
        key: &'static str,
    ) -> Checked<Self> {
        let only_input = |written: &str, is_drawn: bool| match &model.inputs[..] {
            [input] if !is_drawn || input.dtype == DType::F32 => Ok(input),
            inputs => {
                let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
                let message =
                    format!("this model's data must be a `file` that holds {}", some_of(&names));
                Err(Problem::at(written, message))
            }
        };
        let (inputs, y, from_file, place) = match keys {
            DataKeys { samples: Some(samples), file: None, x: None, y: None } => {
                let width: usize = only_input("samples", true)?.shape.iter().product();
                let samples = keys::between("samples", *samples, 1..=MAX_ELEMENTS / width)?;
                // Labels are drawn while planning, so their size is checked first.
                require_memory(&[("the data", 8.0 * samples as f64 * (width + 1) as f64)])
                    .within("samples")?;
                let (x, labels) = synthetic::draw(model, samples, seed, key);
                return Ok(Self {
                    key,
                    samples,
                    inputs: vec![x],
                    labels: Ok(labels),
                    targets: None,
                    from_file: Tensors::new(),
                });
            }
            DataKeys { samples: None, file: Some(file), x: None, y: None } => {
                let tensors = from_file(model, source, file).within("file")?;
                let inputs = model.inputs.iter().map(|input| tensors[input.name.as_str()].clone());
                (inputs.collect(), tensors.get(targets_name(model)).cloned(), tensors, ["file"; 2])
            }
            DataKeys { samples: None, file: None, x: Some(x), y } => (
                only_input("x", false).and_then(|_| Ok(vec![inline(x).within("x")?]))?,
                y.as_ref().map(inline).transpose().within("y")?,
                Tensors::new(),
                ["x", "y"],
            ),
            _ => {
                return Err(Problem::new(format!(
                    "`[{key}]` takes one of `samples`, `file`, or `x` with or without `y`"
                )));
            }
        };
        let samples = inputs[0].shape().first().copied().unwrap_or(0);
        for (index, array) in inputs.iter().enumerate() {
            check_input(model, index, array, samples, place[0])?;
        }
        if let Some(y) =
            y.as_ref().filter(|y| y.shape().first() != Some(&samples) || y.dtype() == DType::Text)
        {
            return Err(Problem::at(
                place[1],
                format!(
                    "`y` has the shape {:?}, and `{}` has {samples} samples",
                    y.shape(),
                    model.inputs[0].name
                ),
            ));
        }
        let labels = labels(y.as_ref(), samples, model).within(place[1])?;
        Ok(Self { key, samples, inputs, labels, targets: y, from_file })
    }

    /// Each sample's class. It is empty unless [`check`](Self::check) has passed for cross-entropy.
    pub fn labels(&self) -> &[f32] {
        self.labels.as_deref().unwrap_or_default()
    }

    /// Whether this loss can be taken. The problem's path is from the top of the file.
    pub(super) fn check(&self, loss: Loss, model: &Model) -> Checked<()> {
        let reason = match (loss, &self.labels, &self.targets) {
            (Loss::Model, ..) if model.training.has_own_loss() => return Ok(()),
            (Loss::Model, ..) => {
                let message = "loss = \"model\" takes the output `loss` of an imported module, and this model has none";
                return Err(Problem::at("loss", message)).within("training");
            }
            _ if model.training.has_only_a_loss() => {
                let message = "this model's only output is its own loss, so set loss = \"model\"";
                return Err(Problem::at("loss", message)).within("training");
            }
            (Loss::CrossEntropy, ..) if model.output.len() != 1 => {
                let advice = match model.is_imported() {
                    true => "set loss = \"mse\", or let the module return its own `loss`",
                    false => {
                        "end it with `flatten` or `global_avg_pool` and a `linear` layer, or set loss = \"mse\""
                    }
                };
                let message = format!(
                    "cross_entropy takes one score for each class, and the model gives {:?}; {advice}",
                    model.output
                );
                return Err(Problem::at("layers", message)).within("model");
            }
            (Loss::CrossEntropy, Err(reason), _) => {
                format!("cross_entropy takes class labels, and {reason}")
            }
            (Loss::Mse, _, Some(y)) if !holds_rows(y, self.samples, &model.output) => {
                format!(
                    "mse takes a target of the model's output shape {:?} for each sample, and `y` has the shape {:?}",
                    model.output,
                    y.shape()
                )
            }
            _ => return Ok(()),
        };
        Err(Problem::at(if self.from_file.is_empty() { "y" } else { "file" }, reason))
            .within(self.key)
    }
}

fn check_input(
    model: &Model,
    index: usize,
    array: &Array,
    samples: usize,
    key: &str,
) -> Checked<()> {
    let Input { name, shape, dtype } = &model.inputs[index];
    let wrong = |reason: String| Err(Problem::at(key, format!("`{name}` {reason}")));
    let (found, own) = (array.shape(), array.shape().first().copied().unwrap_or(0));
    if own == 0 || !holds_rows(array, own, shape) {
        return wrong(format!(
            "has the shape {found:?}, and should be one or more samples of the model's input, {shape:?}"
        ));
    }
    if own != samples {
        return wrong(format!(
            "has {}, and `{}` has {samples}",
            count(own, "sample"),
            model.inputs[0].name
        ));
    }
    keys::require(
        array.elements() <= MAX_ELEMENTS,
        key,
        format_args!("hold {MAX_ELEMENTS} elements at most"),
    )?;
    if *dtype == DType::F32 {
        return Ok(());
    }
    let values =
        as_floats(array).map_err(|error| Problem::at(key, format!("in `{name}`, {error}")))?;
    let limit = if *dtype == DType::Bool { Some(2) } else { model.index_limit(index) };
    let fits = |value: f32| {
        value.fract() == 0.0 && limit.is_none_or(|limit| (0.0..limit as f32).contains(&value))
    };
    match values.iter().position(|&value| !fits(value)) {
        None => Ok(()),
        Some(at) => {
            let range = limit.map(|limit| format!(" from 0 to {}", limit - 1)).unwrap_or_default();
            let (value, sample) = (values[at], at / (values.len() / samples));
            wrong(format!(
                "holds {value} in sample {sample}, and the model takes whole numbers{range}"
            ))
        }
    }
}

/// Axes of length 1 and flattened samples are accepted. A different order of the axes is not.
fn holds_rows(array: &Array, samples: usize, shape: &[usize]) -> bool {
    let long =
        |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
    let row = long(&array.shape()[1..]);
    let flat = row.len() <= 1 && array.elements() == samples * shape.iter().product::<usize>();
    array.dtype() != DType::Text && (flat || row == long(shape))
}

fn inline(numbers: &Numbers) -> Checked<Array> {
    Ok(Array::from_values(DType::F64, &numbers.shape()?, numbers.flat()))
}

fn from_file(model: &Model, source: &ScenarioText, file: &str) -> Checked<Tensors> {
    let mut replicas = checkpoint::read(&source.beside(file)).map_err(Problem::new)?.replicas;
    if replicas.len() > 1 {
        return Err(Problem::new(format!(
            "`{file}` names {} files, and the data is one",
            replicas.len()
        )));
    }
    let found = replicas.swap_remove(0);
    let names: Vec<_> = found.keys().collect();
    let mut tensors = Tensors::new();
    for Input { name, .. } in &model.inputs {
        let only = || found.get("x").or(found.get("array")).filter(|_| model.inputs.len() == 1);
        let array = found.get(name.as_str()).or_else(only).ok_or_else(|| {
            Problem::new(format!("`{file}` has no tensor `{name}`; it holds {}", some_of(&names)))
        })?;
        tensors.insert(name.as_str().into(), array.clone());
    }
    let targets = targets_name(model);
    tensors.extend(found.get(targets).map(|y| (targets.into(), y.clone())));
    Ok(tensors)
}

/// A conditional model often has an argument `y`.
fn targets_name(model: &Model) -> &'static str {
    if model.inputs.iter().any(|input| input.name == "y") { "target" } else { "y" }
}

fn labels(
    y: Option<&Array>,
    samples: usize,
    model: &Model,
) -> crate::Result<Result<Vec<f32>, String>> {
    let Some(y) = y else { return Ok(Err("there is no `y`".into())) };
    if y.elements() != samples {
        return Ok(Err(format!(
            "`y` has the shape {:?}, not one number for each sample",
            y.shape()
        )));
    }
    let (values, classes) = (y.values()?, model.classes());
    Ok(
        match values
            .iter()
            .position(|&label| label.fract() != 0.0 || !(0.0..classes as f64).contains(&label))
        {
            Some(index) => Err(format!(
                "y[{index}] is {}, where the model's classes are 0 to {}",
                values[index],
                classes - 1
            )),
            None => Ok(values.iter().map(|&label| label as f32).collect()),
        },
    )
}
