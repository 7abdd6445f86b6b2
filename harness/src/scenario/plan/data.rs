//! The samples, checked against the model.

use super::synthetic;
use crate::checkpoint;
use crate::model::Model;
use crate::scenario::ScenarioText;
use crate::scenario::format::{DataKeys, Loss};
use crate::state::{Array, DType, Tensors};
use crate::support::keys::{self, Checked, MAX_ELEMENTS, Numbers, Problem, Within, some_of};
use crate::support::memory::require_memory;

pub struct Data {
    /// The table that holds it: `data` or `eval_data`.
    key: &'static str,
    pub samples: usize,
    /// Of any numeric type, sample after sample.
    pub x: Array,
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
        let width: usize = model.input.iter().product();
        let (x, y, from_file, place) = match keys {
            DataKeys { samples: Some(samples), file: None, x: None, y: None } => {
                let samples = keys::between("samples", *samples, 1..=MAX_ELEMENTS / width)?;
                // Labels are drawn while planning, so their size is checked first.
                require_memory(&[("the data", 8.0 * samples as f64 * (width + 1) as f64)])
                    .within("samples")?;
                let (x, labels) = synthetic::draw(model, samples, seed, key);
                return Ok(Self {
                    key,
                    samples,
                    x,
                    labels: Ok(labels),
                    targets: None,
                    from_file: Tensors::new(),
                });
            }
            DataKeys { samples: None, file: Some(file), x: None, y: None } => {
                let tensors = from_file(source, file).within("file")?;
                (tensors["x"].clone(), tensors.get("y").cloned(), tensors, ["file"; 2])
            }
            DataKeys { samples: None, file: None, x: Some(x), y } => (
                inline(x).within("x")?,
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
        let samples = x.shape().first().copied().unwrap_or(0);
        if samples == 0 || !holds_rows(&x, samples, &model.input) {
            let message = format!(
                "`x` has the shape {:?}, and should be one or more samples of the model's input, {:?}",
                x.shape(),
                model.input
            );
            return Err(Problem::at(place[0], message));
        }
        keys::require(
            x.elements() <= MAX_ELEMENTS,
            place[0],
            format_args!("hold {MAX_ELEMENTS} elements at most"),
        )?;
        if let Some(y) =
            y.as_ref().filter(|y| y.shape().first() != Some(&samples) || y.dtype() == DType::Text)
        {
            return Err(Problem::at(
                place[1],
                format!("`y` has the shape {:?}, and `x` has {samples} samples", y.shape()),
            ));
        }
        let labels = labels(y.as_ref(), samples, model).within(place[1])?;
        Ok(Self { key, samples, x, labels, targets: y, from_file })
    }

    /// Each sample's class. It is empty unless [`check`](Self::check) has passed for cross-entropy.
    pub fn labels(&self) -> &[f32] {
        self.labels.as_deref().unwrap_or_default()
    }

    /// Whether this loss can be taken. The problem's path is from the top of the file.
    pub(super) fn check(&self, loss: Loss, model: &Model) -> Checked<()> {
        let reason = match (loss, &self.labels, &self.targets) {
            (Loss::CrossEntropy, ..) if model.output.len() > 1 => {
                let advice = "end it with `flatten` or `global_avg_pool` and a `linear` layer, or set loss = \"mse\"";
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

fn from_file(source: &ScenarioText, file: &str) -> Checked<Tensors> {
    let mut replicas = checkpoint::read(&source.beside(file)).map_err(Problem::new)?.replicas;
    if replicas.len() > 1 {
        return Err(Problem::new(format!(
            "`{file}` names {} files, and the data is one",
            replicas.len()
        )));
    }
    let found = replicas.swap_remove(0);
    let names: Vec<_> = found.keys().collect();
    let x = found.get("x").or(found.get("array"));
    let x = x.ok_or_else(|| {
        Problem::new(format!("`{file}` has no tensor `x`; it holds {}", some_of(&names)))
    })?;
    Ok([("x", x)]
        .into_iter()
        .chain(found.get("y").map(|y| ("y", y)))
        .map(|(name, array)| (name.into(), array.clone()))
        .collect())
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
    let (values, classes) = (y.values()?, model.output[0].min(synthetic::MAX_CLASSES));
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
