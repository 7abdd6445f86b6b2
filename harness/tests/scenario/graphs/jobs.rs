//! What a job does with a graph's tensors, data and sums over the batch.

use safetensors::Dtype;
use serde_json::json;

use super::blocks::named;
use super::model::{self, SHAPE, save, scenario};
use crate::support::{Folder, tensors};

fn dump(folder: &Folder) -> impl Fn(&str) -> Option<Vec<f64>> + use<> {
    folder.run("scenario a.toml --dump .").passes();
    let state = tensors(&folder.path("a/main.safetensors"));
    move |name| state.get(&format!("replica0/{name}")).map(|tensor| tensor.1.clone())
}

#[test]
fn buffers_change_in_training_and_not_in_evaluation() {
    let state = dump(&scenario(
        &named(&["buffers"]),
        "{ do = 'train', steps = 3 }, { do = 'eval' }",
        "gpus = 2",
    ));
    assert_eq!(state("model.buffers0.calls"), Some(vec![5.0]));
    assert_eq!(state("model.buffers0.factor"), Some(vec![0.125]));
}

#[test]
fn unused_and_frozen_parameters_get_no_gradient_and_no_optimizer_state() {
    let state =
        dump(&scenario(&named(&["shared"]), "{ do = 'train' }", "optimizer = { type = 'adamw' }"));
    for (name, trains) in [("scale", true), ("unused", false), ("frozen", false)] {
        assert_eq!(state(&format!("grad.shared0.{name}")).is_some(), trains, "{name}");
        assert_eq!(state(&format!("optimizer.shared0.{name}.exp_avg")).is_some(), trains, "{name}");
    }
}

#[test]
fn draws_have_the_mean_and_variance_of_their_kind() {
    let blocks: [(model::Block, f64, f64); 3] = [
        (|g, _| g.with("random", &[], json!({"kind": "uniform"}), SHAPE), 0.5, 1.0 / 12.0),
        (|g, _| g.with("random", &[], json!({"kind": "normal"}), SHAPE), 0.0, 1.0),
        (|g, _| g.with("random", &[], json!({"kind": "dropout", "p": 0.2}), SHAPE), 1.0, 0.25),
    ];
    for ((block, mean, variance), entry) in blocks.into_iter().zip(["forward", "eval", "train"]) {
        let folder = scenario(&[], &format!("{{ do = '{entry}' }}"), "");
        model::write(&folder, &[("draw", block)], 2000);
        let values = dump(&folder)("output").unwrap();
        let moment =
            |power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / 48_000.0;
        assert!(moment(1).abs() < 0.02 && (moment(2) / variance - 1.0).abs() < 0.03, "{entry}");
    }
}

#[test]
fn a_tied_tensor_may_have_any_of_its_names_but_only_one_value() {
    let folder = scenario(&[], "{ do = 'train' }", "");
    let mut weights = model::write(&folder, &named(&["embedding"]), 16);
    let digest = |weights: &_| {
        save(&folder, "weights.safetensors", weights);
        folder.report("a.toml")["scenarios"][0]["digest"].as_str().map(String::from)
    };
    let expected = digest(&weights).unwrap();
    weights.insert("embedding0.head".into(), weights["embedding0.table"].clone());
    assert_eq!(digest(&weights).as_ref(), Some(&expected));
    let mut other = weights.remove("embedding0.table").unwrap();
    assert_eq!(digest(&weights), Some(expected));
    other.2[0] += 1.0;
    weights.insert("embedding0.table".into(), other);
    save(&folder, "weights.safetensors", &weights);
    folder.run("scenario a.toml").ends(2, &["`model.embedding0.table` is tied in the model"]);
}

#[test]
fn data_that_does_not_fit_is_refused_before_the_run() {
    let folder = scenario(&named(&["embedding"]), "{ do = 'train' }", "");
    let refused = |ids: Option<(Dtype, Vec<usize>, Vec<f32>)>, message| {
        let mut data = model::data(2);
        data.remove("ids");
        data.extend(ids.map(|ids| ("ids".into(), ids)));
        save(&folder, "data.safetensors", &data);
        folder.run("scenario a.toml").ends(2, &[message]);
    };
    let ids = |dtype, last| Some((dtype, vec![2, 4], [vec![1.0; 7], vec![last]].concat()));
    refused(None, "has no tensor `ids`");
    refused(
        ids(Dtype::I64, 5.0),
        "`ids` holds 5 in sample 1, and the model takes whole numbers from 0 to 4",
    );
    refused(ids(Dtype::F32, 0.5), "`ids` holds 0.5");
    refused(ids(Dtype::I64, 1e9), "a model's integers may be 16777216 at most");
    refused(Some((Dtype::I64, vec![1, 4], vec![1.0; 4])), "`ids` has 1 sample, and `x` has 2");
    folder.edit("a.toml", "file = 'data.safetensors'", "samples = 8");
    folder.run("scenario a.toml").ends(2, &["must be a `file` that holds"]);
    folder.edit("a.toml", "weights = 'weights.safetensors'", "");
    folder.run("scenario a.toml").ends(2, &["`graph` must go with `weights`"]);
}

#[track_caller]
fn two_gpus_against_one(blocks: &[&str], settings: &str, cause: &str, texts: &[&str]) {
    let sequence = "{ do = 'train', steps = 2 }, { do = 'train', job = 'two', steps = 2 }, { do = 'compare', job = 'two', with = 'main' }";
    let folder = scenario(&named(blocks), sequence, &format!("{settings}\n[jobs.two]\ngpus = 2"));
    folder.run("scenario a.toml").ends(1, texts);
    folder.edit(
        "a.toml",
        "with = 'main'",
        &format!("with = 'main', expect = 'different', cause = '{cause}'"),
    );
    let outcome = folder.run("scenario a.toml -v");
    outcome.passes();
    assert!(!outcome.text.contains("unexplained"), "{}", outcome.text);
}

#[test]
fn a_difference_between_gpu_counts_is_traced_to_its_module() {
    two_gpus_against_one(
        &["smooth", "batch_norm"],
        "",
        "local-batch-statistics",
        &["`batch_norm1`"],
    );
    two_gpus_against_one(
        &["centered"],
        "",
        "local-batch-statistics",
        &["`centered0 (batch_sum)`", "2 parts of 8"],
    );
    two_gpus_against_one(
        &["attention"],
        "",
        "loss-weighting",
        &["`forward (batch_sum 2)`", "It counts"],
    );
}

#[test]
fn a_buffer_that_was_not_saved_is_named() {
    let sequence = "{ do = 'train', steps = 2 }, { do = 'save', to = 'saved', omit = ['model.buffers0.factor'] },
        { do = 'load', job = 'resumed', from = 'saved', strict = false }, { do = 'train' }, { do = 'train', job = 'resumed' },
        { do = 'compare', job = 'resumed', with = 'main' }";
    let outcome = scenario(&named(&["buffers"]), sequence, "gpus = 2").run("scenario a.toml");
    outcome.ends(1, &["not-restored", "buffers0.factor"]);
    assert!(!outcome.text.contains("unexplained"), "{}", outcome.text);
}
