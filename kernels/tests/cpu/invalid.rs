//! An invalid kernel is refused before a back end sees it, even if its inputs have the right lengths.

use replicheck_kernels::{
    Conv, Device, Error, Groups, Kernel, Lookup, Map, Part, Planes, Pool, Window,
};

/// Twice this is 2 after an overflow.
const WRAPS: usize = usize::MAX / 2 + 2;

const WINDOW: Window = Window { input: [2; 2], ..Window::POINT };
const CONV: Conv = Conv { samples: 1, inputs: 2, outputs: 2, groups: 1, window: WINDOW };

#[track_caller]
fn assert_refused(kernel: Kernel, lengths: &[usize], words: &str) {
    for device in Device::cpu_levels().into_iter().chain([Device::portable()]) {
        let inputs =
            Vec::from_iter(lengths.iter().map(|&len| device.upload(&vec![0.0; len]).unwrap()));
        let error = device.launch(&kernel, &Vec::from_iter(&inputs)).unwrap_err();
        assert!(matches!(error, Error::InvalidKernel { .. }), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn rows_outside_the_table() {
    let gather = |rows| Kernel::Gather { rows, table_rows: 3, width: 2 };
    gather(vec![2, 0]).validate().unwrap();
    assert_refused(gather(vec![0, 3]), &[6], "gather cannot run: row 3 is outside");
    assert_refused(gather(vec![u32::MAX]), &[6], "outside a table of 3 rows");
    assert_refused(gather(vec![]), &[6], "empty");
}

#[test]
fn shapes_that_overflow() {
    let planes = Planes { samples: WRAPS, channels: 2, size: 1 };
    let groups = Groups { samples: vec![usize::MAX, 3], channels: 1, size: 1 };
    let padded = Window { padding: [WRAPS; 2], ..WINDOW };
    let lookup = Lookup { batches: 1, outer: 1, size: WRAPS, count: 1, inner: 2 };
    let kernels: [(Kernel, &[usize]); 14] = [
        (Kernel::Broadcast { map: Map::Add, a: vec![WRAPS, 2], b: vec![1, 2] }, &[2, 2]),
        (Kernel::Join { rows: 1, parts: vec![Part::Input(3), Part::Zeros(usize::MAX)] }, &[3]),
        (Kernel::Take(lookup), &[2, 1]),
        (Kernel::Softmax { rows: 2, size: WRAPS, empty_rows_zero: false }, &[2]),
        (Kernel::Gather { rows: vec![5], table_rows: WRAPS, width: 2 }, &[2]),
        (Kernel::Spread { planes: 2, size: WRAPS }, &[2]),
        (Kernel::ScalePlanes { planes: 2, size: WRAPS }, &[2, 2]),
        (Kernel::Sum(planes), &[2]),
        (Kernel::Moments(planes), &[2]),
        (Kernel::JoinMoments { channels: WRAPS }, &[4, 4]),
        (Kernel::CrossEntropy { samples: 2, classes: WRAPS }, &[2, 2, 2]),
        (Kernel::BatchNorm { groups, eps: 1e-5, relu: false }, &[2, 1, 1]),
        (Kernel::Conv { conv: Conv { window: padded, ..CONV }, bias: false }, &[8, 4]),
        (Kernel::MaxPool(Pool { planes: WRAPS, window: WINDOW }), &[4]),
    ];
    for (kernel, lengths) in kernels {
        assert_refused(kernel, lengths, "too large");
    }
}

#[test]
fn empty_shapes() {
    assert_refused(Kernel::Map { map: Map::Relu, len: 0 }, &[0], "empty");
    assert_refused(Kernel::Spread { planes: 2, size: 0 }, &[2], "empty");
    let groups = Groups { samples: vec![2, 0], channels: 1, size: 1 };
    assert_refused(Kernel::BatchNorm { groups, eps: 1e-5, relu: false }, &[2, 1, 1], "no samples");
}

#[test]
fn windows_and_groups_that_do_not_fit() {
    let conv = |conv| Kernel::Conv { conv, bias: false };
    let with = |window| conv(Conv { window, ..CONV });
    conv(CONV).validate().unwrap();
    assert_refused(with(Window { stride: [1, 0], ..WINDOW }), &[8, 4], "stride");
    assert_refused(with(Window { kernel: [1, 3], ..WINDOW }), &[8, 12], "larger than the padded");
    assert_refused(conv(Conv { groups: 0, ..CONV }), &[8, 4], "0 groups do not divide");
    assert_refused(conv(Conv { outputs: 3, groups: 2, ..CONV }), &[8, 3], "2 groups do not divide");
    let window = Window { padding: [0, 1], ..WINDOW };
    assert_refused(Kernel::MaxPool(Pool { planes: 1, window }), &[4], "more than half");
}

#[test]
fn views_that_do_not_fit() {
    let copy = |shape: &[usize], strides: &[usize], offset| Kernel::Copy {
        shape: shape.into(),
        strides: strides.into(),
        offset,
        len: 6,
    };
    copy(&[3, 2], &[1, 3], 0).validate().unwrap();
    assert_refused(copy(&[3, 2], &[1, 3], 1), &[6], "element 6 is outside an input of 6");
    assert_refused(copy(&[3], &[WRAPS], 0), &[6], "is outside");
    assert_refused(copy(&[3, 2], &[1], 0), &[6], "different ranks");
    assert_refused(copy(&[1; 10], &[1; 10], 0), &[6], "1 to 9 axes");
    let broadcast = |map, b: &[usize]| Kernel::Broadcast { map, a: vec![3, 2], b: b.into() };
    assert_refused(broadcast(Map::Add, &[2, 1]), &[6, 2], "do not broadcast");
    assert_refused(broadcast(Map::Relu, &[1, 2]), &[6, 2], "only one input");
    assert_refused(Kernel::Join { rows: 1, parts: vec![Part::Zeros(1)] }, &[], "no part");
    let parts = vec![Part::Input(0), Part::Zeros(1)];
    assert_refused(Kernel::Join { rows: 1, parts }, &[0], "an input is empty");
}
