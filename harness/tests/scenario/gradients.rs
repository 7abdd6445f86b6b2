//! Every layer's backward against finite differences of its forward.

use crate::support::*;

const STEP: f64 = 1.0 / 256.0;
const REPLICAS: usize = 2;

#[track_caller]
fn check(input: &str, layers: &str, training: &str, setup: &[&str]) {
    let model = format!("[model]\ninput = {input}\nlayers = [{layers}]\n[data]\nsamples = 8");
    check_slopes(&format!("{model}\n[training]\n{training}"), &|_| {}, setup);
}

/// Moves each parameter's steepest element on every replica, and holds the loss's slope against the
/// gradient. `setup` is entries that every job goes through first. `tables` end with `[training]`.
#[track_caller]
pub fn check_slopes(tables: &str, write_files: &dyn Fn(&Folder), setup: &[&str]) {
    let entries = |job: &str, more: &[String]| -> String {
        setup
            .iter()
            .copied()
            .chain(more.iter().map(String::as_str))
            .map(|entry| format!("{{ job = '{job}', {entry} }},\n"))
            .collect()
    };
    let dump = |sequence: String| {
        let settings = format!("gpus = {REPLICAS}\noptimizer = {{ type = 'sgd', lr = 0 }}");
        let folder = Folder::with(&format!("sequence = [{sequence}]\n{tables}\n{settings}"));
        write_files(&folder);
        folder.run("scenario a.toml --no-snapshot --dump .").passes();
        move |job: &str| tensors(&folder.path(&format!("a/{job}.safetensors")))
    };
    let state = dump(entries("main", &["do = 'train'".into()]))("main");
    let (mut sequence, mut slopes) = (String::new(), Vec::new());
    for (name, (_, gradient)) in
        state.iter().filter_map(|(key, tensor)| Some((key.strip_prefix("replica0/grad.")?, tensor)))
    {
        let index = (0..gradient.len())
            .max_by(|&a, &b| gradient[a].abs().total_cmp(&gradient[b].abs()))
            .unwrap();
        for (job, step) in [("up", STEP), ("down", -STEP)] {
            let moved = (0..REPLICAS).map(|replica| {
                let value = state[&format!("replica{replica}/model.{name}")].1[index] + step;
                format!("do = 'perturb', replica = {replica}, tensor = 'model.{name}', index = {index}, value = {value}")
            });
            sequence += &entries(
                &format!("{name}.{job}"),
                &moved.chain(["do = 'forward'".into()]).collect::<Vec<_>>(),
            );
        }
        slopes.push((name, gradient[index]));
    }
    let state_of = dump(sequence);
    let loss = |job: String| {
        state_of(&job)
            .iter()
            .filter(|(key, _)| key.ends_with("/loss"))
            .map(|(_, loss)| loss.1[0])
            .sum::<f64>()
            / REPLICAS as f64
    };
    // An f32 loss near 1 is rounded by 6e-8, which is 1.5e-5 in a slope over this step.
    for (name, gradient) in &slopes {
        let slope = (loss(format!("{name}.up")) - loss(format!("{name}.down"))) / (2.0 * STEP);
        assert!(
            approx::relative_eq!(slope, gradient, epsilon = 4e-5, max_relative = 5e-3),
            "{name}: the slope is {slope}, and the gradient {gradient}"
        );
    }
    assert!(
        slopes[0].1.abs() > 1e-3 || slopes[1].1.abs() > 1e-3,
        "the gradients are too small to tell anything: {slopes:?}"
    );
}

const HEAD: &str = "{ type = 'flatten' }, { name = 'z', type = 'linear', out = 3 }";

#[test]
fn linear_layers_and_activations() {
    let layers = "{ type = 'linear', out = 5 }, { type = 'silu' }, { type = 'linear', out = 4, weight_norm = true }, { type = 'sigmoid' },
        { type = 'dropout', p = 0.25 }, { type = 'linear', out = 4 }, { type = 'relu' }, { type = 'linear', out = 3 }";
    check("[4]", layers, "", &[]);
}

#[test]
fn convolutions_with_stride_padding_and_groups() {
    let layers = "{ type = 'conv2d', out = 4, kernel = [3, 2], padding = 1 }, { type = 'silu' },
        { type = 'conv2d', out = 6, kernel = 3, stride = 2, padding = [0, 2], groups = 2, weight_norm = true }";
    check("[2, 5, 4]", layers, "loss = 'mse'", &[]);
}

#[test]
fn pooling() {
    let layers = "{ type = 'conv2d', out = 3, kernel = 1 }, { type = 'max_pool', kernel = 3, stride = 2, padding = 1 }, { type = 'global_avg_pool' }";
    check("[1, 5, 5]", layers, "", &[]);
}

#[test]
fn residual_and_squeeze_excite() {
    let body = "{ type = 'conv2d', out = 3, kernel = 3, padding = 1 }, { type = 'squeeze_excite', hidden = 3 }";
    let layers = format!("{{ type = 'conv2d', out = 3, kernel = 1 }}, {{ type = 'residual', body = [{body}] }},
        {{ type = 'residual', scale = 0.5, body = [{{ type = 'silu' }}], shortcut = [{{ type = 'conv2d', out = 3, kernel = 1 }}] }}, {HEAD}");
    check("[2, 3, 3]", &layers, "", &[]);
}

#[test]
fn batch_norm_in_each_mode() {
    let layers = |keys: &str| {
        format!(
            "{{ name = 'a', type = 'conv2d', out = 3, kernel = 2 }}, {{ name = 'bn', type = 'batch_norm' {keys} }}, {{ type = 'silu' }}, {HEAD}"
        )
    };
    check("[2, 3, 3]", &layers(""), "", &[]);
    check("[2, 3, 3]", &layers(", affine = false"), "sync_batch_norm = true", &[]);
    check(
        "[2, 3, 3]",
        &layers(", use_running_stats = true"),
        "",
        &["do = 'perturb', tensor = 'model.bn.running_var', value = 4"],
    );
    // Replicas that share statistics, and whose γ has parted.
    let parted = [0, 1, 2].map(|index| {
        format!(
            "do = 'perturb', replica = 1, tensor = 'model.bn.weight', index = {index}, value = 3"
        )
    });
    check(
        "[2, 3, 3]",
        &layers(""),
        "sync_batch_norm = true",
        &parted.each_ref().map(String::as_str),
    );
}

#[test]
fn a_run_says_when_it_depends_on_an_unset_sync_batch_norm_gradient() {
    let notes = |tensor: &str, setting: &str| {
        let perturb = format!("do = 'perturb', replica = 1, tensor = '{tensor}', value = 3");
        let folder = Folder::with(&small(&[&perturb, "do = 'train'"], "sync_batch_norm = true"));
        let report = folder.report(&format!("a.toml --no-snapshot {setting}"));
        assert_eq!(report["passed"], true, "{report:#}");
        report["scenarios"][0]["notes"].to_string()
    };
    assert!(notes("model.bn.weight", "").contains("set `sync_batch_norm_gradient` for `main`"));
    assert_eq!(notes("model.bn.weight", "--set sync_batch_norm_gradient=exact"), "[]");
    assert_eq!(notes("model.bn.weight", "--set sync_batch_norm=false"), "[]");
    assert_eq!(notes("model.bn.bias", ""), "[]");
}
