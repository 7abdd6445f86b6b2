use std::ops::Range;
use std::sync::LazyLock;

use proptest::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use replicheck_kernels::verify::{self, Case};
use replicheck_kernels::{
    Conv, Device, Groups, Kernel, Lookup, Map, Method, Part, Planes, Pool, Update, Window,
};

use crate::seeded;

/// Kept for the whole run, so that cases meet buffers that earlier ones left dirty.
static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let devices = Device::cpu_levels();
    eprintln!("checking {devices:?}");
    devices
});
static POOLS: LazyLock<[ThreadPool; 3]> = LazyLock::new(|| {
    [1, 2, 5].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap())
});

fn check(case: &Case) {
    for device in DEVICES.iter() {
        for pool in POOLS.iter() {
            if let Err(error) = pool.install(|| case.check(device)) {
                panic!("{device:?} on {} threads, {case:?}: {error}", pool.current_num_threads());
            }
        }
    }
}

fn square(input: usize, kernel: usize, stride: usize, padding: usize) -> Window {
    Window { input: [input; 2], kernel: [kernel; 2], stride: [stride; 2], padding: [padding; 2] }
}

fn passes(conv: Conv) -> [Kernel; 3] {
    [
        Kernel::Conv { conv, bias: true },
        Kernel::ConvInputGradient(conv),
        Kernel::ConvWeightGradient(conv),
    ]
}

/// Convolutions of any geometry, with this many groups and channels in each.
fn convs(groups: Range<usize>, channels: Range<usize>) -> impl Strategy<Value = Conv> {
    let axis = || {
        (1..7_usize, 1..5_usize, 1..4_usize, 0..4_usize)
            .prop_filter("the window fits", |(input, kernel, _, pad)| input + 2 * pad >= *kernel)
    };
    (axis(), axis(), 1..4_usize, channels.clone(), channels, groups).prop_map(
        |(down, across, samples, inputs, outputs, groups)| {
            let window = Window {
                input: [down.0, across.0],
                kernel: [down.1, across.1],
                stride: [down.2, across.2],
                padding: [down.3, across.3],
            };
            Conv { samples, inputs: inputs * groups, outputs: outputs * groups, groups, window }
        },
    )
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_kernel_on_awkward_shapes(seed: u64) {
        check(&Case::random(seed));
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn convolutions_that_skip_their_padding(
        conv in convs(1..3, 16..20),
        pass in 0..3_usize,
        seed: u64,
    ) {
        check(&Case::of(passes(conv)[pass].clone(), seed));
    }

    #[test]
    fn convolutions_that_are_matrix_products(
        conv in convs(1..4, 1..70),
        size in prop_oneof![Just(1), 30..140_usize],
        pass in 0..3_usize,
        seed: u64,
    ) {
        let window = Window { input: [1, size], ..Window::POINT };
        check(&Case::of(passes(Conv { window, ..conv })[pass].clone(), seed));
    }

    #[test]
    fn convolutions_of_narrow_groups(conv in convs(2..40, 1..5), pass in 0..3_usize, seed: u64) {
        check(&Case::of(passes(conv)[pass].clone(), seed));
    }
}

#[test]
fn every_function_on_values_of_every_kind() {
    let cases = verify::thorough_cases("map").chain(verify::thorough_cases("broadcast"));
    cases.for_each(|case| check(&case));
}

#[test]
fn convolutions_of_several_panels_blocks_and_leaves() {
    let strip = Window { input: [1, 2500], kernel: [1, 2], stride: [1, 1], padding: [0, 1] };
    let shapes = [
        (2, 75, 70, 1, square(4, 3, 1, 1)),
        (3, 3, 17, 1, square(69, 3, 2, 1)),
        (2, 16, 16, 1, strip),
        (70, 6, 6, 6, square(7, 3, 1, 1)),
        (3, 19, 38, 19, square(35, 3, 1, 1)),
        (2, 9 * 17, 9, 9, square(5, 3, 1, 1)),
        (1100, 5, 67, 1, Window::POINT),
        (2, 4500, 33, 1, Window::POINT),
        (30, 270, 203, 1, Window::POINT),
        (2100, 3, 2, 1, Window::POINT),
        (3, 7, 13, 1, square(47, 1, 1, 0)),
        (19, 10, 26, 2, square(9, 1, 1, 0)),
        (1, 3 * 65, 3 * 20, 3, Window { input: [1, 300], ..Window::POINT }),
        (2, 17, 17, 17, square(75, 3, 2, 1)),
    ];
    for (seed, (samples, inputs, outputs, groups, window)) in (0..).zip(shapes) {
        for kernel in passes(Conv { samples, inputs, outputs, groups, window }) {
            check(&Case::of(kernel, seed));
        }
    }
}

#[test]
fn sums_whose_trees_are_shared_among_threads() {
    let shapes = [(1, 1, 300_001), (5, 2, 33_000), (37, 23, 196), (601, 530, 1), (150, 130, 9)];
    for (seed, (samples, channels, size)) in (0..).zip(shapes) {
        let (planes, relu) = (Planes { samples, channels, size }, seed % 2 == 0);
        let parts = [samples / 7, samples - samples / 7].into_iter().filter(|&part| part > 0);
        let groups = Groups { samples: parts.collect(), channels, size };
        for kernel in [
            Kernel::Dot(planes),
            Kernel::Moments(planes),
            Kernel::NormalizeBackward { planes, count: 77, relu },
            Kernel::BatchNorm { groups: groups.clone(), eps: 1e-5, relu },
            Kernel::BatchNormBackward { groups, relu },
        ] {
            check(&Case::of(kernel, seed));
        }
    }
}

#[test]
fn outputs_that_are_written_past_the_cache() {
    let groups = Groups { samples: vec![5, 2], channels: 110, size: 4112 };
    let case = Case::of(Kernel::BatchNorm { groups, eps: 1e-5, relu: true }, 1);
    DEVICES.iter().for_each(|device| case.check(device).unwrap());
}

#[test]
fn elements_that_are_shared_among_threads() {
    let (len, pool) = (200_003, Pool { planes: 45, window: square(41, 3, 2, 1) });
    let method = Method::Momentum { momentum: 0.9, gain: 1.0, nesterov: true };
    let update = Update { rate: 0.1, weight_decay: 0.01, shrink: 1.0, method };
    let lookup = Lookup { batches: 3, outer: 2, size: 301, count: 450, inner: 77 };
    let copy = |shape: &[usize], strides: &[usize]| Kernel::Copy {
        shape: shape.into(),
        strides: strides.into(),
        offset: 3,
        len,
    };
    let row = Window { input: [1, 999], kernel: [1, 999], ..Window::POINT };
    let kernels = [
        Kernel::Broadcast { map: Map::Divide, a: vec![7, 150, 191], b: vec![7, 1, 191] },
        Kernel::Broadcast { map: Map::Subtract, a: vec![70, 1], b: vec![1, 2901] },
        copy(&[2, 333, 300], &[100_000, 1, 333]),
        copy(&[30, 100, 66], &[66, 2000, 1]),
        Kernel::Join { rows: 700, parts: vec![Part::Input(201), Part::Zeros(3), Part::Input(9)] },
        Kernel::Take(lookup),
        Kernel::TakeBackward(lookup),
        Kernel::Softmax { rows: 1001, size: 65, empty_rows_zero: true },
        Kernel::SoftmaxBackward { rows: 41, size: 2050 },
        Kernel::MaxPool(Pool { planes: 101, window: row }),
        Kernel::Map { map: Map::SiluBackward, len },
        Kernel::Update { update, len },
        Kernel::Gather {
            rows: (0..300).map(|row| row * 7 % 11).collect(),
            table_rows: 11,
            width: 999,
        },
        Kernel::Spread { planes: 4001, size: 49 },
        Kernel::ScalePlanes { planes: 4001, size: 49 },
        Kernel::MaxPool(pool),
        Kernel::MaxPoolBackward(pool),
        Kernel::CrossEntropy { samples: 70, classes: 1000 },
    ];
    for (seed, kernel) in (0..).zip(kernels) {
        check(&Case::of(kernel, seed));
    }
}
