//! Times the CPU device's kernels. `RAYON_NUM_THREADS` sets the number of threads.
//!
//! `benchmarks/compare.py` asks for some of these by name, and times PyTorch on the same work.

mod limits;

use std::cell::LazyCell;

use criterion::{Criterion, Throughput};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use replicheck_kernels::{
    Conv, Device, Groups, Kernel, Map, Method, Planes, Pool, Precision, Tensor, Update, Window,
};

const BATCH: usize = 32;

fn random(device: &Device, len: usize) -> Tensor {
    let mut random = ChaCha8Rng::seed_from_u64(len as u64);
    let values: Vec<f32> = (0..len).map(|_| random.next_u32() as f32 / 4e9).collect();
    device.upload(&values).unwrap()
}

fn square(input: usize, kernel: usize, stride: usize) -> Window {
    Window { input: [input; 2], kernel: [kernel; 2], stride: [stride; 2], padding: [kernel / 2; 2] }
}

/// Times one kernel on random inputs, which are made only if the filter picks it.
fn time(criterion: &mut Criterion, [family, name]: [&str; 2], elements: usize, kernel: &Kernel) {
    let device = Device::cpu();
    let inputs = LazyCell::new(|| {
        let mut inputs =
            Vec::from_iter(kernel.signature().0.iter().map(|&len| random(&device, len)));
        if let Kernel::CrossEntropy { .. } = kernel {
            // A label that is no class would skip the work.
            inputs[1] = inputs[1].map(Map::Floor).unwrap();
        }
        inputs
    });
    let mut group = criterion.benchmark_group(family);
    group.throughput(Throughput::Elements(elements as u64)).bench_function(name, |bencher| {
        let inputs: Vec<&Tensor> = inputs.iter().collect();
        bencher.iter(|| device.launch(kernel, &inputs).unwrap());
    });
}

/// Forward and backward together.
fn batch_norm(criterion: &mut Criterion) {
    let images = [(64, 56), (128, 28), (256, 14), (512, 7)].map(|(channels, side)| {
        (format!("{BATCH}x{channels}x{side}x{side}"), BATCH, channels, side * side)
    });
    let features = ("4096x256".to_owned(), 4096, 256, 1);
    let mut group = criterion.benchmark_group("batch_norm");
    for (name, samples, channels, size) in images.into_iter().chain([features]) {
        let (device, len) = (Device::cpu(), samples * channels * size);
        let inputs = LazyCell::new(|| [len, len, channels, channels].map(|n| random(&device, n)));
        let groups = Groups { samples: vec![samples], channels, size };
        group.throughput(Throughput::Elements(len as u64)).bench_function(name, |bencher| {
            let [x, dy, gamma, beta] = &*inputs;
            bencher.iter(|| {
                let forward = Kernel::BatchNorm { groups: groups.clone(), eps: 1e-5, relu: false };
                let [y, mean, _, inverse_std] = device.run(forward, &[x, gamma, beta]).unwrap();
                let backward = Kernel::BatchNormBackward { groups: groups.clone(), relu: false };
                (y, device.launch(&backward, &[dy, x, &mean, &inverse_std, gamma, beta]).unwrap())
            });
        });
    }
}

/// ResNet-18's on images of 128², and some that tiles suit less. An element is one FLOP.
fn convolutions(criterion: &mut Criterion) {
    let conv =
        |inputs, outputs, window| Conv { samples: BATCH, inputs, outputs, groups: 1, window };
    let row = Window { input: [1, 128], ..Window::POINT };
    for (name, conv) in [
        ("stem", conv(3, 64, square(128, 7, 2))),
        ("64x32x32", conv(64, 64, square(32, 3, 1))),
        ("128x16x16", conv(128, 128, square(16, 3, 1))),
        ("256x8x8", conv(256, 256, square(8, 3, 1))),
        ("512x4x4", conv(512, 512, square(4, 3, 1))),
        ("strided", conv(128, 256, square(16, 3, 2))),
        ("shortcut", conv(64, 128, square(32, 1, 2))),
        ("narrow", conv(8, 8, square(32, 3, 1))),
        ("depthwise", Conv { groups: 96, ..conv(96, 96, square(32, 5, 1)) }),
        ("pointwise", conv(24, 144, square(32, 1, 1))),
        ("attention", Conv { samples: 1, groups: 32, ..conv(32 * 64, 32 * 128, row) }),
        ("linear", Conv { samples: 1024, ..conv(1024, 1024, Window::POINT) }),
    ] {
        let operations = 2 * conv.output().elements() * conv.fan_in();
        for kernel in [
            Kernel::Conv { conv, bias: false },
            Kernel::ConvInputGradient(conv),
            Kernel::ConvWeightGradient(conv),
        ] {
            time(criterion, [kernel.name(), name], operations, &kernel);
        }
    }
}

fn others(criterion: &mut Criterion) {
    let planes = Planes { samples: BATCH, channels: 64, size: 32 * 32 };
    let len = planes.elements();
    let pool = Pool { planes: BATCH * 16, window: square(64, 3, 2) };
    let update = |method| Kernel::Update {
        update: Update { rate: 0.1, weight_decay: 0.0, shrink: 1.0, method },
        len,
    };
    let (gain1, beta2, gain2, eps) = (0.1, 0.999, 0.001, 1e-8);
    for (name, kernel) in [
        ("relu", Kernel::Map { map: Map::Relu, len }),
        ("silu", Kernel::Map { map: Map::Silu, len }),
        ("gelu", Kernel::Map { map: Map::Gelu, len }),
        ("add", Kernel::Map { map: Map::Add, len }),
        ("to_f16", Kernel::Map { map: Map::Round(Precision::F16), len }),
        ("to_bf16", Kernel::Map { map: Map::Round(Precision::BF16), len }),
        ("momentum", update(Method::Momentum { momentum: 0.9, gain: 1.0, nesterov: false })),
        (
            "adam",
            update(Method::Adam { gain1, beta2, gain2, correction: 1.0, eps, amsgrad: false }),
        ),
        (
            "broadcast",
            Kernel::Broadcast { map: Map::Add, a: vec![len / 256, 256], b: vec![1, 256] },
        ),
        (
            "transpose",
            Kernel::Copy { shape: vec![256, len / 256], strides: vec![1, 256], offset: 0, len },
        ),
        ("softmax", Kernel::Softmax { rows: len / 128, size: 128, empty_rows_zero: true }),
        ("sum", Kernel::Sum(planes)),
        ("moments", Kernel::Moments(planes)),
        ("max_pool", Kernel::MaxPool(pool)),
        ("max_pool_backward", Kernel::MaxPoolBackward(pool)),
        ("cross_entropy", Kernel::CrossEntropy { samples: len / 1024, classes: 1024 }),
    ] {
        time(criterion, ["elements", name], len, &kernel);
    }
    // A tensor remembers its digest, and a fresh slice of it does not.
    let tensor = LazyCell::new(|| random(&Device::cpu(), len + 1));
    let mut group = criterion.benchmark_group("elements");
    group.throughput(Throughput::Elements(len as u64)).bench_function("digest", |bencher| {
        bencher.iter(|| tensor.slice(0..len).digest().unwrap());
    });
}

fn main() {
    // The engine, too, calls kernels from a thread of the pool.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global().unwrap();
    let mut criterion = Criterion::default().configure_from_args();
    for benchmarks in [limits::time, batch_norm, convolutions, others] {
        benchmarks(&mut criterion);
    }
    criterion.final_summary();
}
