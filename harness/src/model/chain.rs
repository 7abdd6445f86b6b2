//! Layers that run one after another.

use std::ops::Range;

use replicheck_kernels::collective::Batch;

use super::{Backward, Layer, Pass, Slot};
use crate::Result;

pub struct Chain(pub Vec<Link>);

pub struct Link {
    pub name: String,
    pub layer: Box<dyn Layer>,
    /// Its tensors, with those of the layers inside it.
    pub slots: Range<Slot>,
}

impl Link {
    fn trains(&self, pass: &Pass) -> bool {
        self.slots.clone().any(|slot| pass.trains(slot))
    }
}

impl Layer for Chain {
    fn forward(
        &self,
        pass: &mut Pass,
        mut x: Batch,
        input_tracked: bool,
    ) -> Result<(Batch, Backward)> {
        let mut tracked = input_tracked;
        let mut tape: Vec<(String, Backward)> = Vec::new();
        let mut links = self.0.iter().peekable();
        while let Some(link) = links.next() {
            // A trace names each layer, and fusing two changes no bit.
            let may_fuse =
                !pass.is_traced() && links.peek().is_some_and(|next| next.layer.is_relu());
            let fused = may_fuse
                .then(|| link.layer.with_relu(pass))
                .flatten()
                .inspect(|_| _ = links.next());
            let layer = fused.as_ref().unwrap_or(&link.layer);
            let input = pass.trace_input(&x)?;
            let (y, backward) =
                layer.forward(pass, x, tracked).map_err(|error| error.in_layer(&link.name))?;
            pass.trace_layer(&link.name, false, input, &y)?;
            tracked |= link.trains(pass);
            if tracked {
                tape.push((link.name.clone(), backward));
            }
            x = y;
        }
        let backward = move |pass: &mut Pass, mut dy: Batch| {
            for (name, backward) in tape.into_iter().rev() {
                let input = pass.trace_input(&dy)?;
                let Some(dx) = backward(pass, dy).map_err(|error| error.in_layer(&name))? else {
                    return Ok(None);
                };
                pass.trace_layer(&name, true, input, &dx)?;
                dy = dx;
            }
            Ok(input_tracked.then_some(dy))
        };
        Ok((x, Box::new(backward)))
    }
}
