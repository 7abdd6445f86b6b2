//! The same bits on any device and threads, on any number of GPUs, and after a resume.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..ProptestConfig::default()
    }
}

fn layer() -> impl Strategy<Value = String> {
    let convolution = (1..7, 1..4_u8, 1..3, any::<[bool; 2]>()).prop_map(|(out, kernel, stride, [bias, normed])| {
        format!("{{ type = 'conv2d', out = {out}, kernel = {kernel}, stride = {stride}, padding = {}, bias = {bias}, weight_norm = {normed} }}", kernel / 2)
    });
    let others = select(
        &[
            "{ type = 'batch_norm' }, { type = 'relu' }",
            "{ type = 'batch_norm', momentum = 'cumulative' }, { type = 'silu' }",
            "{ type = 'batch_norm', use_running_stats = true }",
            "{ type = 'max_pool', kernel = 3, stride = 1, padding = 1 }",
            "{ type = 'dropout', p = 0.3 }",
            "{ type = 'squeeze_excite', hidden = 2 }",
            "{ type = 'residual', scale = 0.3, body = [{ type = 'batch_norm', affine = false }, { type = 'sigmoid' }] }",
        ][..],
    );
    prop_oneof![1 => convolution, 2 => others.prop_map(String::from)]
}

pub fn settings() -> impl Strategy<Value = String> {
    let optimizer = select(
        &[
            "'sgd', momentum = 0.9, nesterov = true",
            "'rmsprop', centered = true",
            "'adam', amsgrad = true",
            "'adamw', param_groups = [{ params = '*', lr = 0.1, weight_decay = 0 }]",
            "'adamax', weight_decay = 0.1",
        ][..],
    );
    let extras = [
        "shuffle = true",
        "accumulate = 2",
        "autocast = 'bf16'",
        "clip_grad_norm = 0.5",
        "ema = { decay = 0.5 }",
        "grad_scaler = { growth_interval = 1 }",
        "loss = 'mse'",
        "scheduler = { type = 'one_cycle', total_steps = 9 }",
    ];
    (optimizer, proptest::sample::subsequence(extras.to_vec(), 0..=5)).prop_map(
        |(optimizer, extras)| {
            format!("optimizer = {{ lr = 0.01, type = {optimizer} }}\n{}", extras.join("\n"))
        },
    )
}

prop_compose! {
    /// Everything but a sequence, for one replica; and a split of its batch.
    fn world()(
        input in [1..4_usize, 1..8, 1..8],
        layers in prop::collection::vec(layer(), 1..5),
        settings in settings(),
        split in prop::collection::vec(0..14_usize, 2..7).prop_filter("BatchNorm takes two", |parts| parts.iter().sum::<usize>() > 1),
        odd in select(&["0.5", "0.5", "1e-42", "-0.0", "1e30", "inf", "nan"][..]),
        seed in 0..1000_usize,
    ) -> (String, Vec<usize>) {
        let batch: usize = split.iter().sum();
        let (samples, width) = (2 * batch + 1, input.iter().product::<usize>());
        let value = |place: usize| if place % 97 == 3 { odd.into() } else { format!("{}", ((place * 7919 + seed) % 257) as f64 / 100.0 - 1.2) };
        let rows: Vec<String> = (0..samples).map(|row| format!("[{}]", (row * width..(row + 1) * width).map(value).collect::<Vec<_>>().join(","))).collect();
        let labels = if settings.contains("mse") { String::new() } else { format!("y = {:?}", (0..samples).map(|row| row % 3).collect::<Vec<_>>()) };
        let text = format!(
            "seed = {seed}\n[model]\ninput = {input:?}\nlayers = [{}, {{ type = 'flatten' }}, {{ type = 'linear', out = 3 }}]\n\
             [data]\nx = [{}]\n{labels}\n[training]\nbatch = {batch}\nsync_batch_norm = true\nloss_weighting = 'samples'\n{settings}\n",
            layers.join(", "),
            rows.join(","),
        );
        (text, split)
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_gpu_count_and_the_split_change_no_bit((world, split) in world(), gpus in 2..10) {
        let jobs = format!("[jobs]\neven = {{ gpus = {gpus} }}\nuneven = {{ gpus = {}, split = {split:?} }}", split.len());
        let sequence = "sequence = [
            { do = 'train', steps = 3 }, { do = 'train', job = 'even', steps = 3 }, { do = 'train', job = 'uneven', steps = 3 },
            { do = 'compare', job = 'even', with = 'main', only = ['*'] }, { do = 'compare', job = 'uneven', with = 'main', only = ['*'] },
            { do = 'eval' }, { do = 'eval', job = 'even', shard = true, pad = false }, { do = 'compare', job = 'even', with = 'main', only = ['*'] },
        ]";
        run(&format!("{sequence}\n{world}{jobs}")).passes();
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    /// On the CPU, `--against cpu` holds every vectorised kernel against its portable version.
    #[test]
    fn threads_and_vectors_change_no_bit((world, split) in world()) {
        let folder = Folder::with(&format!("sequence = [{{ do = 'train', steps = 2 }}, {{ do = 'eval' }}]\n{world}gpus = {}\nsplit = {split:?}", split.len()));
        let reports = ["--threads 1", "--threads 5 --against cpu"].map(|flags| folder.report(&format!("a.toml --no-snapshot --device cpu {flags}")));
        prop_assert!(reports.iter().all(|report| report["passed"] == true), "{reports:#?}");
        prop_assert_eq!(&reports[0]["scenarios"][0]["digest"], &reports[1]["scenarios"][0]["digest"]);
    }

    #[test]
    fn a_resume_on_another_gpu_count_changes_no_bit((world, split) in world(), gpus in 1..5) {
        let sequence = "sequence = [{ do = 'sweep', steps = 3, resume_as = 'other', only = ['*'] }]";
        run(&format!("{sequence}\n{world}gpus = {gpus}\n[jobs.other]\ngpus = {}\nsplit = {split:?}", split.len())).passes();
    }
}

#[test]
fn a_thousand_replicas_give_the_bits_of_one() {
    let sequence = [
        "do = 'train', steps = 2",
        "do = 'train', job = 'many', steps = 2",
        "do = 'compare', job = 'many', with = 'main', only = ['*']",
    ];
    let scenario = small(&sequence, "sync_batch_norm = true\n[jobs.many]\ngpus = 1024");
    Folder::with(&scenario)
        .run("scenario a.toml --set data.samples=2048 --set batch=2048")
        .passes();
}
