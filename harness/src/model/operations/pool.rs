//! The maximum in each window. The maximum of a row is that of one window.

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{Kernel, Pool, Result, Window};

use super::axes::{last_axes, need};
use super::window::check_window;
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::{Checked, MAX_EXACT};

#[derive(Clone, Copy)]
struct MaxPool {
    window: Window,
    /// Whether it gives each maximum's index in its window.
    indices: bool,
}

impl Operation for MaxPool {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let Self { window, indices } = *self;
        let planes = inputs[0].width() / window.input_size();
        let pool = move |samples: usize| Pool { planes: samples * planes, window };
        let mut winners = Vec::new();
        let y = inputs[0].transform(|shard, x, samples| {
            let [y, won] = x.device().run(Kernel::MaxPool(pool(samples)), &[x])?;
            winners.push(won);
            Ok(if indices { winners[shard].clone() } else { y })
        })?;
        let gradient = Gradient::by_piece(move |shard, dy, samples| {
            apply(Kernel::MaxPoolBackward(pool(samples)), &[dy, &winners[shard]])
        });
        Ok((y, vec![if indices { Gradient::None } else { gradient }]))
    }

    fn is_differentiable(&self, _: usize) -> bool {
        !self.indices
    }
}

/// Over the last two axes.
pub fn max_pool(
    graph: &mut GraphBuilder,
    x: &Value,
    [kernel, stride, padding]: [[usize; 2]; 3],
) -> Checked<Value> {
    let (leading, input) = last_axes(&x.shape)?;
    let window = check_window(Window { input, kernel, stride, padding })?;
    let fits = (0..2).all(|axis| 2 * padding[axis] <= kernel[axis]);
    need(fits, "a padding of at most half of the kernel")?;
    let shape = [leading, &window.output()].concat();
    graph.operation(MaxPool { window, indices: false }, &[x], &shape)
}

fn over_rows(graph: &mut GraphBuilder, x: &Value, indices: bool) -> Checked<Value> {
    let (leading, [size]) = last_axes(&x.shape)?;
    need(size <= MAX_EXACT, format_args!("rows of at most {MAX_EXACT} elements"))?;
    let window = Window { input: [1, size], kernel: [1, size], ..Window::POINT };
    graph.operation(MaxPool { window, indices }, &[x], &[leading, &[1]].concat())
}

pub fn max(graph: &mut GraphBuilder, x: &Value) -> Checked<Value> {
    over_rows(graph, x, false)
}

pub fn argmax(graph: &mut GraphBuilder, x: &Value) -> Checked<Value> {
    over_rows(graph, x, true)
}
