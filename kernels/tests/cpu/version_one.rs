//! Digests that version 1 of the arithmetic gives on every platform. They come from a second
//! implementation, written in NumPy from `docs/numerics.md`, and never change.

use replicheck_kernels::{Conv, Device, Groups, Kernel, Lookup, Map, Tensor, Window};

/// Values with full mantissas, other ones for each `salt`.
fn values(salt: u32, len: usize) -> Tensor {
    let value = |at: u32| (at.wrapping_mul(at).wrapping_mul(2_654_435_761) >> 8) as f32 / 3e6 - 2.5;
    let values: Vec<f32> = (salt * 1_000_003..).take(len).map(value).collect();
    Device::portable().upload(&values).unwrap()
}

fn run<const N: usize>(kernel: Kernel, inputs: &[&Tensor]) -> [Tensor; N] {
    Device::portable().run(kernel, inputs).unwrap()
}

fn digests<const N: usize>(tensors: [Tensor; N]) -> [u64; N] {
    tensors.map(|tensor| tensor.digest().unwrap())
}

/// Of `y`, the variances, `dx` and dγ.
fn batch_norm(samples: usize, size: usize) -> [u64; 4] {
    let (groups, len) = (Groups { samples: vec![samples], channels: 3, size }, samples * 3 * size);
    let (x, gamma, beta, dy) = (values(0, len), values(1, 3), values(2, 3), values(3, len));
    let forward = Kernel::BatchNorm { groups: groups.clone(), eps: 1e-5, relu: false };
    let [y, mean, variance, inverse_std] = run(forward, &[&x, &gamma, &beta]);
    let backward = Kernel::BatchNormBackward { groups, relu: false };
    let [dx, dgamma, _] = run(backward, &[&dy, &x, &mean, &inverse_std, &gamma, &beta]);
    digests([y, variance, dx, dgamma])
}

/// Of `y`, `dx` and the weights' gradient.
fn conv(samples: usize, side: usize, kernel: usize, stride: usize) -> [u64; 3] {
    let [input, kernel, stride, padding] = [side, kernel, stride, kernel / 2].map(|size| [size; 2]);
    let window = Window { input, kernel, stride, padding };
    let conv = Conv { samples, inputs: 2, outputs: 3, groups: 1, window };
    let (x, weights) = (values(0, conv.input().elements()), values(1, conv.weights()));
    let [y] = run(Kernel::Conv { conv, bias: true }, &[&x, &weights, &values(2, 3)]);
    let dy = values(3, y.len());
    let [dx] = run(Kernel::ConvInputGradient(conv), &[&dy, &weights]);
    let [dweights] = run(Kernel::ConvWeightGradient(conv), &[&dy, &x]);
    digests([y, dx, dweights])
}

#[test]
fn batch_norm_over_blocks_and_chunks() {
    assert_eq!(
        batch_norm(1100, 1),
        [
            0x4f76_a918_b2e6_3a29,
            0xd5a8_f864_04c3_218d,
            0xc774_37ae_3da3_abe1,
            0x67f7_3f57_e194_c06c
        ]
    );
    assert_eq!(
        batch_norm(70, 49),
        [
            0x4f3d_9f61_e3ee_9589,
            0x486e_0c05_6a9b_71d1,
            0x1e9a_a49c_6557_f86c,
            0x55b9_610e_3303_9985
        ]
    );
    assert_eq!(
        batch_norm(5, 3136),
        [
            0xad12_3c59_2ee3_ee39,
            0x0560_6826_a948_3adb,
            0x66d1_c71a_07de_c166,
            0x03a0_51eb_c216_c5e1
        ]
    );
}

#[test]
fn convolutions_over_blocks_and_chunks() {
    assert_eq!(
        conv(2100, 1, 1, 1),
        [0xd240_3b06_d408_3d8e, 0x293e_ae52_7dd3_7d4d, 0xcf86_6526_a24c_a4b3]
    );
    assert_eq!(
        conv(70, 13, 3, 2),
        [0xc9ee_d3d6_e487_be14, 0x91b4_8ebd_07e3_f923, 0xca5b_efc0_525d_8d20]
    );
    assert_eq!(
        conv(3, 50, 3, 1),
        [0xb8cd_47fb_a0d0_a2f7, 0x7a0c_b9d7_7c4c_377e, 0x17bd_66dd_a17e_8b81]
    );
}

#[test]
fn cross_entropy_of_many_classes() {
    let labels = Device::portable().upload(&[0.0, 7.0, 1099.0]).unwrap();
    let kernel = Kernel::CrossEntropy { samples: 3, classes: 1100 };
    let [losses, _, gradient] = run(kernel, &[&values(0, 3300), &labels, &values(1, 3)]);
    assert_eq!(digests([losses, gradient]), [0x18ed_f0eb_a32f_ba98, 0x6172_b83c_9af5_f3b7]);
}

#[test]
fn elementary_functions_of_small_and_large_numbers() {
    let scaled = |scale| values(0, 3000).map(Map::Scale(scale)).unwrap();
    let x = Device::portable().concat(&[1e-39, 1e-3, 1.0, 5.0, 1e7, 1e37].map(scaled)).unwrap();
    for (map, digest) in [
        (Map::Log, 0x1dd7_f235_3610_a9fb),
        (Map::Log1p, 0xcb11_53f6_80de_0c4b),
        (Map::Tanh, 0xdab5_409a_0138_3a85),
        (Map::Erf, 0xf654_859d_1cb1_0c3b),
        (Map::Gelu, 0xc089_e7b8_3cdf_aba4),
        (Map::GeluTanh, 0x6bef_7f98_a543_2dd4),
        (Map::Sin, 0x0cc7_fcfd_d0d9_e4c4),
        (Map::Cos, 0x3a38_d0db_291b_7c0c),
        (Map::ErfBackward, 0xf0d0_049f_b70e_40c9),
        (Map::GeluBackward, 0x2572_0a83_8c88_c11a),
        (Map::GeluTanhBackward, 0x7b93_6810_3f78_e6e4),
    ] {
        let y = if map.is_binary() { values(1, x.len()).zip(map, &x) } else { x.map(map) };
        assert_eq!(y.unwrap().digest().unwrap(), digest, "{map:?}");
    }
}

#[test]
fn softmax_of_long_rows() {
    let (rows, size) = (3, 2100);
    let [y] = run(Kernel::Softmax { rows, size, empty_rows_zero: false }, &[&values(0, 6300)]);
    let [dx] = run(Kernel::SoftmaxBackward { rows, size }, &[&values(1, 6300), &y]);
    assert_eq!(digests([y, dx]), [0x0608_3b94_1d8a_095f, 0x2947_a369_1b8c_b07c]);
}

#[test]
fn a_lookups_gradient_with_repeated_indices() {
    let indices = Vec::from_iter((0..100).map(|place| (place * place % 7) as f32));
    let indices = Device::portable().upload(&indices).unwrap();
    let lookup = Lookup { batches: 1, outer: 1, size: 7, count: 100, inner: 5 };
    let dx = run(Kernel::TakeBackward(lookup), &[&values(0, 500), &indices]);
    assert_eq!(digests(dx), [0xcdf9_28ae_cd65_9d3e]);
}
