//! Every kernel gives the portable device's bits, however the host cuts the work.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use replicheck_kernels::cuda::Driver;
use replicheck_kernels::verify::{self, Case};
use replicheck_kernels::{Conv, Device, DeviceKind, Groups, Kernel, Map, Planes, Tensor, Window};

crate::tests![
    every_kernel_on_awkward_shapes,
    products_in_every_tile,
    weight_gradients_of_many_leaves,
    channels_in_many_steps_and_parts,
    copies_between_every_two_devices,
    more_small_work_than_may_wait,
    empty_tensors_and_large_digests,
    threads_may_share_the_devices,
    a_size_past_the_limit_is_refused,
    a_row_outside_the_table_is_refused,
];

/// With 132, 1 and 8 multiprocessors. The last has no memory pool.
static GPUS: LazyLock<[Device; 3]> = LazyLock::new(|| {
    let driver = Driver::find().unwrap().expect("the stand-in driver is on the library path");
    let gpus = [0, 1, 2].map(|ordinal| driver.open(ordinal).unwrap());
    assert!(gpus.iter().all(|gpu| gpu.kind() == DeviceKind::Emulator));
    gpus
});

fn check(case: &Case, gpus: &[Device]) {
    for gpu in gpus {
        case.check(gpu).unwrap_or_else(|error| panic!("{gpu:?}, {case:?}: {error}"));
    }
}

/// The same cases in every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for others.
fn runner(cases: u32) -> TestRunner {
    let default = Config::default();
    let asked = |variable| std::env::var_os(variable).is_some();
    TestRunner::new(Config {
        cases: if asked("PROPTEST_CASES") { default.cases } else { cases },
        rng_seed: if asked("PROPTEST_RNG_SEED") { default.rng_seed } else { RngSeed::Fixed(1) },
        failure_persistence: None,
        // A seed has no simpler form.
        max_shrink_iters: 0,
        ..default
    })
}

fn square(input: usize, kernel: usize, stride: usize, padding: usize) -> Window {
    Window { input: [input; 2], kernel: [kernel; 2], stride: [stride; 2], padding: [padding; 2] }
}

fn every_kernel_on_awkward_shapes() {
    let property = |(seed, gpu): (u64, usize)| {
        check(&Case::random(seed), &GPUS[gpu..=gpu]);
        Ok(())
    };
    runner(600).run(&(any::<u64>(), 0..3_usize), property).unwrap();
}

/// One multiprocessor takes the widest tile that fits, and 132 take the narrowest.
fn products_in_every_tile() {
    let shapes = [
        (5, 70, 66, 1, square(5, 2, 1, 1)),
        (3, 26, 72, 2, square(11, 3, 2, 1)),
        (4, 67, 9, 1, square(12, 1, 2, 0)),
        (100, 131, 121, 1, Window::POINT),
    ];
    for (seed, (samples, inputs, outputs, groups, window)) in (0..).zip(shapes) {
        let conv = Conv { samples, inputs, outputs, groups, window };
        let passes = [Kernel::ConvInputGradient(conv), Kernel::ConvWeightGradient(conv)];
        for kernel in [Kernel::Conv { conv, bias: true }].into_iter().chain(passes) {
            check(&Case::of(kernel, seed), &GPUS[..2]);
        }
    }
}

fn weight_gradients_of_many_leaves() {
    let gradient = |samples, inputs, outputs, window| {
        Kernel::ConvWeightGradient(Conv { samples, inputs, outputs, groups: 1, window })
    };
    // Over 32 leaves, three chunks to a plane, and over 32 of those.
    for (seed, (samples, side)) in (0..).zip([(35, 30), (34, 47), (2, 183)]) {
        check(&Case::of(gradient(samples, 2, 2, square(side, 2, 1, 0)), seed), &GPUS[..1]);
    }
    // More results of leaves than one multiprocessor may keep, so the batch is halved. The portable
    // device would take seconds, and the CPU stands in for it.
    let case = Case::of(gradient(3, 192, 128, Window { input: [1, 1025], ..Window::POINT }), 1);
    let tested = verify::shadowed(&GPUS[1], &Device::cpu());
    tested.launch(case.kernel(), &Vec::from_iter(&case.upload(&tested).unwrap())).unwrap();
}

fn channels_in_many_steps_and_parts() {
    let shapes = [(1, 1, 300_001), (3, 1, 200_000), (37, 5, 196), (9001, 3, 1), (700, 2, 9)];
    for (seed, (samples, channels, size)) in (0..).zip(shapes) {
        let (planes, relu) = (Planes { samples, channels, size }, seed % 2 == 0);
        let parts = [samples / 7, samples / 7, samples - samples / 7 * 2];
        let groups =
            Groups { samples: parts.into_iter().filter(|&n| n > 0).collect(), channels, size };
        for kernel in [
            Kernel::Dot(planes),
            Kernel::Moments(planes),
            Kernel::BatchNorm { groups: groups.clone(), eps: 1e-5, relu },
            Kernel::BatchNormBackward { groups, relu },
        ] {
            check(&Case::of(kernel, seed), &GPUS[..2]);
        }
    }
}

fn copies_between_every_two_devices() {
    for (from, to) in [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)] {
        verify::check_copies(&GPUS[from], &GPUS[to]).unwrap();
    }
    // Bits that look like NaNs may be halves of an `f64`, and must arrive as they left.
    let bits = [0xffc0_1234, 0x7f80_0001, 0x8000_0000];
    let parts = GPUS.each_ref().map(|gpu| gpu.upload(&bits.map(f32::from_bits)).unwrap());
    let whole = GPUS[1].concat(&parts).unwrap().download().unwrap();
    assert_eq!(Vec::from_iter(whole.into_iter().map(f32::to_bits)), bits.repeat(3));
}

/// Each step needs the one before it, from another device, and nothing is read until the end.
fn more_small_work_than_may_wait() {
    let results = |devices: [&Device; 3]| {
        let mut tensors = vec![devices[0].upload(&[1.0, -0.5, 3.0, 0.25, 7.0]).unwrap()];
        for step in 0..600 {
            let last = tensors[step].on(devices[step % 3]).unwrap();
            tensors.push(last.zip(Map::Blend(0.9, 0.11), &tensors[step / 2]).unwrap());
        }
        Tensor::read(&tensors, []).unwrap()
    };
    assert_eq!(results(GPUS.each_ref()), results([&Device::portable(); 3]));
}

fn empty_tensors_and_large_digests() {
    let values = Vec::from_iter((0..70_001).map(|at| at as f32));
    let digests = |device: &Device| {
        let (empty, whole) = (device.upload(&[]).unwrap(), device.upload(&values).unwrap());
        assert!(empty.download().unwrap().is_empty());
        let joined = device.concat(&[empty.clone(), whole.slice(3..3), whole.slice(7..9)]).unwrap();
        let tensors = [whole.slice(1..50_000), empty, whole, joined];
        Tensor::prepare_digests(&tensors).unwrap();
        tensors.map(|tensor| tensor.digest().unwrap())
    };
    assert_eq!(digests(&GPUS[0]), digests(&Device::portable()));
}

fn threads_may_share_the_devices() {
    std::thread::scope(|scope| {
        for (from, to) in [(0, 1), (1, 0), (0, 2), (2, 0)] {
            scope.spawn(move || verify::check_copies(&GPUS[from], &GPUS[to]).unwrap());
        }
    });
}

fn a_size_past_the_limit_is_refused() {
    let value = GPUS[0].upload(&[1.0]).unwrap();
    let error =
        GPUS[0].launch(&Kernel::Spread { planes: 1, size: 1 << 31 }, &[&value]).unwrap_err();
    assert!(error.to_string().contains("takes sizes below 2^31"), "{error}");
}

fn a_row_outside_the_table_is_refused() {
    let table = GPUS[0].upload(&[0.0; 6]).unwrap();
    let kernel = Kernel::Gather { rows: vec![0, 3], table_rows: 3, width: 2 };
    let error = GPUS[0].launch(&kernel, &[&table]).unwrap_err();
    assert_eq!(error.to_string(), "gather cannot run: row 3 is outside a table of 3 rows");
}
