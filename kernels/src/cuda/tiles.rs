//! Which kernel computes a [`Product`], and in how many blocks.
//!
//! A result is one chain, so the choice changes no bit. For the same reason a product cannot be
//! split along its terms, and only a smaller tile gives it more blocks.

use super::Gpu;
use super::arguments::Address;
use super::product::{Phase, Product};
use crate::Result;

/// A tiled kernel of `product.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub kernel: &'static str,
    rows: usize,
    columns: usize,
    pub threads: usize,
    /// A guess at its cost for each result: a smaller tile reads more for each multiplication.
    cost: usize,
}

const TILES: [Tile; 6] = [
    Tile { kernel: "product_128x128", rows: 128, columns: 128, threads: 256, cost: 10 },
    Tile { kernel: "product_64x128", rows: 64, columns: 128, threads: 256, cost: 12 },
    Tile { kernel: "product_64x64", rows: 64, columns: 64, threads: 256, cost: 15 },
    Tile { kernel: "product_32x64", rows: 32, columns: 64, threads: 128, cost: 17 },
    Tile { kernel: "product_32x32", rows: 32, columns: 32, threads: 128, cost: 21 },
    Tile { kernel: "product_16x16", rows: 16, columns: 16, threads: 64, cost: 32 },
];

/// Where less than 1 / `MAX_SPARSITY` of the smallest tiles would be used, each result gets a
/// thread.
const MAX_SPARSITY: usize = 4;

impl Product {
    /// `tensors` are the left operand, the right, the rows' biases or null, and the output.
    pub fn launch(mut self, gpu: &Gpu, tensors: [Address; 4]) -> Result<()> {
        if let Some(tile) = Tile::choose(&self, gpu.context.multiprocessors) {
            let blocks = self.place_phases(|product, phase| tile.blocks(product, phase));
            return gpu.launch_blocks(tile.kernel, blocks, tile.threads, &[&tensors, &self]);
        }
        let threads = self.place_phases(Self::results);
        gpu.launch_threads("product_direct", threads, &[&tensors, &self, &(threads as u32)])
    }
}

impl Tile {
    /// The cheapest tile that gives each multiprocessor a block, or else the one that comes closest.
    /// None where a thread for each result is better.
    pub fn choose(product: &Product, multiprocessors: usize) -> Option<Self> {
        // A phase with no terms only writes zeros, which keeps no multiprocessor busy.
        let phases = || product.phases.iter().filter(|phase| phase.terms.len > 0);
        let blocks = |tile: &Self| phases().map(|phase| tile.blocks(product, phase)).sum::<usize>();
        let results: usize = phases().map(|phase| product.results(phase)).sum();
        let [.., smallest] = TILES;
        if results == 0 || blocks(&smallest) * smallest.area() > MAX_SPARSITY * results {
            return None;
        }
        TILES.into_iter().min_by_key(|tile| {
            let idle = multiprocessors.saturating_sub(blocks(tile));
            let waves = blocks(tile).div_ceil(multiprocessors);
            (idle, waves * tile.area() * tile.cost)
        })
    }

    pub fn blocks(&self, product: &Product, phase: &Phase) -> usize {
        let (rows, columns) = (product.rows as usize, phase.columns.len as usize);
        product.tasks(phase) * rows.div_ceil(self.rows) * columns.div_ceil(self.columns)
    }

    fn area(&self) -> usize {
        self.rows * self.columns
    }
}

#[cfg(test)]
mod tests {
    use super::super::conv::{forward_product, input_gradient_products, leaves_product};
    use super::*;
    use crate::verify::thorough_cases;
    use crate::{Conv, Kernel, Window};

    const H100: usize = 132;

    /// The convolutions and the linear layer of `benchmarks/resnet18.toml`.
    fn resnet18() -> Vec<Conv> {
        let conv = |inputs, outputs, side, kernel: usize, stride| {
            let [input, kernel, stride, padding] =
                [side, kernel, stride, kernel / 2].map(|n| [n; 2]);
            let window = Window { input, kernel, stride, padding };
            Conv { samples: 32, inputs, outputs, groups: 1, window }
        };
        let mut layers = vec![conv(3, 64, 128, 7, 2)];
        layers.extend([conv(64, 64, 32, 3, 1); 4]);
        for (channels, side) in [(128, 16), (256, 8), (512, 4)] {
            layers.extend([3, 1].map(|kernel| conv(channels / 2, channels, 2 * side, kernel, 2)));
            layers.extend([conv(channels, channels, side, 3, 1); 3]);
        }
        layers.push(conv(512, 1000, 1, 1, 1));
        layers
    }

    #[test]
    fn a_resnet18_step_fills_an_h100_except_in_its_linear_layer() {
        let layers = resnet18();
        let products = (layers.iter().map(forward_product))
            // The images need no gradient.
            .chain(layers[1..].iter().flat_map(input_gradient_products))
            .chain(layers.iter().map(leaves_product));
        let busy_blocks = |product: Product| {
            let tile = Tile::choose(&product, H100).expect("each product is tiled");
            let phases = product.phases.iter().filter(|phase| phase.terms.len > 0);
            phases.map(|phase| tile.blocks(&product, phase)).sum()
        };
        let mut blocks: Vec<usize> = products.map(busy_blocks).collect();
        assert_eq!(blocks.len(), 62);
        blocks.retain(|&count| count < H100);
        // The linear layer's 1000 x 32 outputs, and the 512 x 32 gradients of its inputs.
        assert_eq!(blocks, [126, 64]);
    }

    /// On every GPU, `doctor` also runs its cases as for one multiprocessor.
    #[test]
    fn the_thorough_cases_reach_every_tile_with_one_phase_and_with_four() {
        let cases = thorough_cases("conv").chain(thorough_cases("conv_input_gradient"));
        let products = cases.flat_map(|case| match case.kernel() {
            Kernel::Conv { conv, .. } => vec![forward_product(conv)],
            Kernel::ConvInputGradient(conv) => input_gradient_products(conv),
            other => panic!("{other:?} was not asked for"),
        });
        let reached = Vec::from_iter(products.map(|product| {
            let phases = product.phases.iter().filter(|phase| phase.columns.len > 0).count();
            (Tile::choose(&product, 1), phases)
        }));
        for tile in TILES.map(Some).into_iter().chain([None]) {
            for phases in [1, 4] {
                assert!(
                    reached.contains(&(tile, phases)),
                    "no case has {tile:?} in {phases} phases"
                );
            }
        }
    }
}
