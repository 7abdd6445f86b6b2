//! The cases that a device passes before it is trusted.

use super::kernels::maps;
use super::random::{Distribution, Random};
use super::{Case, names};
use crate::{Conv, Device, Error, Groups, Kernel, Map, Method, Planes, Result, Update, Window};

/// Two cases of each kernel, which are quick to run.
pub fn quick_cases() -> impl Iterator<Item = Case> {
    names().flat_map(|name| (0..2).filter_map(move |seed| Case::named(name, seed)))
}

/// Many cases of the kernel with one of the [`names`], including those that random choice would
/// miss.
pub fn thorough_cases(name: &str) -> impl Iterator<Item = Case> {
    // It is many functions in one.
    let count = if name == "update" { 80 } else { 20 };
    let chosen = large_kernels()
        .chain(tiled_kernels())
        .chain(rare_kernels())
        .filter(move |kernel| kernel.name() == name);
    let random = (0..count).filter_map(move |seed| Case::named(name, seed));
    let functions = function_kernels().filter(move |kernel| kernel.name() == name);
    random
        .chain(chosen.zip(0..).map(|(kernel, seed)| Case::of(kernel, seed)))
        .chain(functions.zip(0..).map(|(kernel, seed)| Case::mixed(kernel, seed)))
}

/// Every function, in each kernel that can compute it.
fn function_kernels() -> impl Iterator<Item = Kernel> {
    maps(&mut Random::new(0, 0)).into_iter().flat_map(|map| {
        let broadcast = Kernel::Broadcast { map, a: vec![61, 1], b: vec![1, 50] };
        [Kernel::Map { map, len: 6007 }].into_iter().chain(map.is_binary().then_some(broadcast))
    })
}

/// Shapes for which a GPU cuts a channel into many parts, and a narrow one takes its wide tiles.
fn large_kernels() -> impl Iterator<Item = Kernel> {
    let conv = |samples, inputs, outputs, side, kernel| {
        let window =
            Window { input: [side; 2], kernel, stride: [1; 2], padding: [0, kernel[1] / 2] };
        Conv { samples, inputs, outputs, groups: 1, window }
    };
    let forward =
        |outputs, side| Kernel::Conv { conv: conv(3, 4, outputs, side, [1, 3]), bias: true };
    let convs = [
        // Planes of 169 end inside a thread's four results.
        forward(127, 13),
        forward(128, 16),
        forward(63, 13),
        forward(64, 16),
        Kernel::ConvInputGradient(conv(3, 100, 3, 13, [3, 3])),
        Kernel::ConvWeightGradient(conv(2, 3, 24, 47, [3, 3])),
    ];
    let sums = [(37, 2, 3136), (270, 1, 513)].into_iter().flat_map(|(samples, channels, size)| {
        let planes = Planes { samples, channels, size };
        let groups = Groups { samples: vec![samples; 2], channels, size };
        [
            Kernel::Sum(planes),
            Kernel::Dot(planes),
            Kernel::Moments(planes),
            Kernel::NormalizeSums { planes, relu: true },
            Kernel::BatchNorm { groups: groups.clone(), eps: 1e-5, relu: true },
            Kernel::BatchNormBackward { groups, relu: true },
        ]
    });
    convs.into_iter().chain(sums)
}

/// For each tile, a convolution and a strided input gradient that a narrow GPU computes with it.
fn tiled_kernels() -> impl Iterator<Item = Kernel> {
    // Channels give the rows, and each sample gives a phase 25, 30 or 36 columns.
    let sizes = [(126, 3), (62, 3), (61, 5), (30, 1), (29, 2), (14, 1), (1, 2)];
    sizes.into_iter().flat_map(|(channels, samples)| {
        let window = Window { input: [11; 2], kernel: [3; 2], stride: [2; 2], padding: [1; 2] };
        let conv = |inputs, outputs| Conv { samples, inputs, outputs, groups: 1, window };
        [
            Kernel::Conv { conv: conv(5, channels), bias: true },
            Kernel::ConvInputGradient(conv(channels, 9)),
        ]
    })
}

/// Both variants of each momentum, a last thread with three elements, and sums of one term.
fn rare_kernels() -> impl Iterator<Item = Kernel> {
    let methods = [false, true].into_iter().flat_map(|variant| {
        [
            Method::Momentum { momentum: 0.7, gain: 0.9, nesterov: variant },
            Method::RmsProp { alpha: 0.9, gain: 0.1, eps: 1e-8, centered: variant, momentum: 0.7 },
        ]
    });
    let updates = methods.map(|method| {
        let update = Update { rate: 0.01, weight_decay: 0.01, shrink: 1.0, method };
        Kernel::Update { update, len: 403 }
    });
    let planes = Planes { samples: 3, channels: 5, size: 49 };
    let one_term = std::iter::repeat_n(Kernel::Sum(Planes::rows(1027, 1)), 8);
    updates.chain(one_term).chain([
        Kernel::Normalize { planes, relu: true },
        Kernel::NormalizeBackward { planes, count: 147, relu: true },
    ])
}

/// Copies results from one device to another, alone and several together. Each source is freed, and
/// its memory allocated again, as soon as its copy has been started.
pub fn check_copies(from: &Device, to: &Device) -> Result<()> {
    let values = Random::new(0, 0).values(Distribution::Ordinary, 100_003);
    let source = from.upload(&values)?;
    let rounds: [&[(f32, usize)]; 3] =
        [&[(2.0, 100_003)], &[(3.0, 100_003), (5.0, 2), (7.0, 4100)], &[(11.0, 100_002)]];
    let mut copies = Vec::new();
    for round in rounds {
        let results = round.iter().map(|&(factor, _)| source.map(Map::Scale(factor)));
        let results = results.collect::<Result<Vec<_>>>()?;
        for (result, &(factor, end)) in results.into_iter().zip(round) {
            copies.push((result.slice(1..end).on(to)?, factor, end));
        }
        // A GPU starts its copies when a kernel needs one of them.
        let (last, ..) = &copies[copies.len() - 1];
        to.launch(&Kernel::Spread { planes: 1, size: 1 }, &[&last.slice(0..1)])?;
    }
    for (copy, factor, end) in copies {
        if !copy.download()?.into_iter().eq(values[1..end].iter().map(|value| value * factor)) {
            return Err(Error::Device(format!("a result of {from:?} reached {to:?} changed")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn the_thorough_cases_reach_every_function_and_optimizer() {
        let (mut maps, mut methods) = (HashSet::new(), HashSet::new());
        for case in thorough_cases("map").chain(thorough_cases("update")) {
            match *case.kernel() {
                Kernel::Map { map: Map::Round(to), .. } => maps.insert(Err(discriminant(&to))),
                Kernel::Map { map, .. } => maps.insert(Ok(discriminant(&map))),
                Kernel::Update { update, .. } => methods.insert(discriminant(&update.method)),
                _ => false,
            };
        }
        assert_eq!((maps.len(), methods.len()), (45, 5));
    }
}
