//! Two paths from one input, added.

use replicheck_kernels::Map;
use replicheck_kernels::collective::Batch;

use crate::Result;
use crate::model::{Backward, Chain, Layer, Pass};

pub struct Residual {
    pub body: Chain,
    pub shortcut: Chain,
    pub scale: f32,
}

impl Layer for Residual {
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)> {
        let scale = self.scale;
        let (body, body_backward) = self.body.forward(pass, x.clone(), tracked)?;
        let (shortcut, shortcut_backward) = self.shortcut.forward(pass, x, tracked)?;
        let backward = move |pass: &mut Pass, dy: Batch| {
            let through_shortcut = shortcut_backward(pass, dy.clone())?;
            let through_body =
                body_backward(pass, if scale == 1.0 { dy } else { dy.map(Map::Scale(scale))? })?;
            Ok(through_shortcut.zip(through_body).map(|(a, b)| a.zip(Map::Add, &b)).transpose()?)
        };
        Ok((shortcut.zip(Map::Blend(1.0, scale), &body)?, Box::new(backward)))
    }
}
