//! The keys of a `batch_norm` node.

use serde::Deserialize;

use super::table::Table;
use crate::model::batch_norm::{BatchNorm, Momentum, Running, check_eps};
use crate::model::builder::Value;
use crate::model::operations::need;
use crate::state::DType;
use crate::support::keys::{Checked, Problem};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchNormKeys {
    statistics: Statistics,
    eps: f64,
    momentum: Option<Momentum>,
    weight: Option<String>,
    bias: Option<String>,
    running_mean: Option<String>,
    running_var: Option<String>,
    counter: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Statistics {
    Batch,
    Running,
}

impl BatchNormKeys {
    pub fn layer(&self, table: &Table, x: &Value, training: bool) -> Checked<BatchNorm> {
        need(!x.shape.is_empty(), "an axis of channels")?;
        let (channels, fixed) = (x.shape[0], self.statistics == Statistics::Running);
        let slot = |name: &Option<String>, dtype: DType, shape: &[usize], is_updated: bool| {
            let Some(name) = name else { return Ok(None) };
            let tensor = &table.tensors[table.slot(name)?];
            let rule = format_args!("`{name}` to be {}{shape:?}", dtype.name());
            need(tensor.dtype == dtype && tensor.shape == shape, rule)?;
            need(!(is_updated && tensor.is_parameter()), format_args!("`{name}` to be a buffer"))?;
            table.slot(name).map(Some)
        };
        let of_channels = |name, is_updated| slot(name, DType::F32, &[channels], is_updated);
        let counter = slot(&self.counter, DType::I64, &[], true)?.filter(|_| !fixed);
        let statistics =
            [&self.running_mean, &self.running_var].map(|name| of_channels(name, !fixed));
        let running = match statistics {
            [Err(problem), _] | [_, Err(problem)] => return Err(problem),
            [Ok(Some(mean)), Ok(Some(variance))] if mean != variance => {
                let momentum = if fixed { None } else { self.momentum(counter.is_some())? };
                need(fixed || training, "no running statistics in `eval` if it uses the batch's")?;
                Some(Running { mean, variance, counter, momentum })
            }
            [Ok(None), Ok(None)] if !fixed && counter.is_none() => None,
            _ => return Err(Problem::new("it needs a `running_mean` and a `running_var`")),
        };
        Ok(BatchNorm {
            channels,
            size: x.elements() / channels,
            eps: check_eps(self.eps)?,
            weight: of_channels(&self.weight, false)?,
            bias: of_channels(&self.bias, false)?,
            running,
            fixed,
            relu: false,
        })
    }

    fn momentum(&self, has_counter: bool) -> Checked<Option<f64>> {
        let momentum =
            self.momentum.ok_or_else(|| Problem::new("it needs a `momentum`"))?.checked()?;
        need(momentum.is_some() || has_counter, "a `counter` for its cumulative average")?;
        Ok(momentum)
    }
}
