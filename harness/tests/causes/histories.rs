//! Histories in which the obvious cause is the wrong one, and the first difference and its effects.

use serde_json::{Value, json};

use crate::support::{findings, scenario, texts};

const LOCAL: &str = "gpus = 4, broadcast_buffers = false";
const SYNCED: &str = "gpus = 4, sync_batch_norm = true";
const TRAINED: &str = "train a steps = 3";
const SAVED: &str = "save a to = 'file'";
const BOTH_CONTINUE: [&str; 2] = ["train a steps = 2", "train b steps = 2"];

/// The last check's finding, whose causes must be `causes`, in that order.
#[track_caller]
fn has_causes(training: &str, jobs: &str, entries: &[&str], causes: &[&str]) -> Value {
    let finding = findings(&[scenario(training, jobs, entries)]).remove(0);
    assert_eq!(texts(&finding["causes"]), causes, "{:#}", finding["evidence"]);
    finding
}

/// As [`has_causes`], of a job `b` that is restored with these keys, and trains on beside `a`.
#[track_caller]
fn resumed(training: &str, jobs: &str, keys: [&str; 3], causes: &[&str]) -> Value {
    let [save, load, compare] = keys;
    let (save, load) = (format!("{SAVED}{save}"), format!("load b from = 'file'{load}"));
    let compare = format!("compare b with = 'a'{compare}");
    has_causes(
        training,
        jobs,
        &[TRAINED, &save, &load, BOTH_CONTINUE[0], BOTH_CONTINUE[1], &compare],
        causes,
    )
}

#[test]
fn the_first_difference_is_at_the_load_and_its_growth_is_reported() {
    let finding =
        resumed(SYNCED, "", ["", ", omit = ['optimizer.*']", ""], &["optimizer-not-restored"]);
    let tensor = "optimizer.conv.weight.momentum_buffer";
    assert_eq!(
        finding["first"],
        json!({"job": "b", "entry": 3, "step": 3, "replica": 0, "tensor": tensor, "layer": null})
    );
    let effects = texts(&finding["effects"]).join(" ");
    assert!(effects.contains("The difference in the parameters grew"), "{effects}");
    assert!(effects.contains("The training loss is") && effects.contains("at step 5"), "{effects}");
}

#[test]
fn a_step_in_which_they_diverge_names_its_layer() {
    let entries = [TRAINED, "train b steps = 3", "compare b with = 'a'"];
    let finding = has_causes("", "b = { gpus = 4 }", &entries, &["local-batch-statistics"]);
    assert_eq!(finding["first"]["step"], 1);
    assert_eq!(finding["first"]["layer"], json!({"name": "bn1", "pass": "forward"}));
    let finding = has_causes("", "b = { autocast = 'bf16' }", &entries, &["unexplained"]);
    assert_eq!(finding["first"]["layer"], json!({"name": "conv", "pass": "forward"}));
}

#[test]
fn what_does_not_feed_the_compared_tensors_is_a_remark() {
    let load = ", omit = ['optimizer.*', 'ema.*', 'model.*.running_*', 'scaler.*']";
    let training = "ema = { decay = 0.9 }, grad_scaler = { growth_interval = 1, init_scale = 4.0 }";
    let finding = resumed(
        training,
        "",
        ["", load, ", only = ['model.*.weight']"],
        &["optimizer-not-restored"],
    );
    assert_eq!(
        texts(&finding["remarks"]),
        ["statistics-not-restored", "scaler-not-restored", "ema-not-restored"]
    );
}

#[test]
fn a_fault_counts_only_where_it_reaches_what_is_compared() {
    let keys = [", replicas = 'first'", ", omit = ['optimizer.*']", ", replica = 0"];
    resumed(LOCAL, "", keys, &["optimizer-not-restored"]);
    let keys = ["", ", omit = ['optimizer.*', 'scheduler.*']", ", only = ['model.*']"];
    resumed("", "", keys, &["optimizer-not-restored"]);
    let scheduled = "scheduler = { type = 'cosine', t_max = 8 }";
    resumed(scheduled, "", keys, &["optimizer-not-restored", "scheduler-not-restored"]);
    let entries = [TRAINED, "train b steps = 3", "compare b with = 'a', only = ['*.running_*']"];
    has_causes("", "b = { strategy = 'gluon' }", &entries, &["statistics-differ"]);
}

#[test]
fn accumulation_cuts_the_batch_as_replicas_do() {
    let (job, entries) = (
        "b = { batch = 8, accumulate = 2 }",
        [TRAINED, "train b steps = 3", "compare b with = 'a'"],
    );
    has_causes("", job, &entries, &["local-batch-statistics"]);
    let plain = scenario("", job, &entries)
        .replace("batch_norm", "silu")
        .replace(r#""dropout", p = 0.25"#, r#""silu""#);
    let finding = &findings(&[plain])[0];
    assert_eq!(
        (&finding["verdict"], &finding["causes"]),
        (&json!("close"), &json!(["reduction-order"]))
    );
}

#[test]
fn moments_that_half_precision_made_zero_move_with_their_parameter() {
    let orders = "a = { parameter_order = ['bn1.*', 'bn2.*'] }, b = { parameter_order = ['bn2.*', 'bn1.*'] }";
    let entries = [
        TRAINED,
        "save a to = 'file', dtype = 'f16'",
        "load b from = 'file', match_optimizer = 'position'",
        "compare b with = 'a'",
    ];
    let text = scenario("", orders, &entries)
        .replace(r#""sgd", lr = 0.1, momentum = 0.9"#, r#""adam", betas = [0.9, 0.999999]"#);
    assert_eq!(findings(&[text])[0]["causes"], json!(["precision-lost", "permuted"]));
}

#[test]
fn statistics_feed_training_where_a_layer_is_frozen() {
    let entries = [
        "train a steps = 2",
        "train b steps = 2",
        "perturb b tensor = 'model.bn2.running_mean', value = 3.0",
        BOTH_CONTINUE[0],
        BOTH_CONTINUE[1],
        "compare b with = 'a', only = ['model.fc.*']",
    ];
    let frozen =
        scenario("", "", &entries).replace(r#""bn2", "#, r#""bn2", use_running_stats = true, "#);
    assert_eq!(findings(&[frozen])[0]["causes"], json!(["statistics-differ"]));
}

#[test]
fn a_difference_that_went_away_is_no_cause() {
    let first = ", replicas = 'first'";
    assert_eq!(resumed("gpus = 4", "", [first, "", ""], &[])["verdict"], "equal");
    resumed("gpus = 4", "", [first, ", omit = ['data.*']", ""], &["data-position-not-restored"]);
    resumed(
        LOCAL,
        "",
        [first, ", omit = ['data.*']", ""],
        &["one-replica-kept", "data-position-not-restored"],
    );
}

#[test]
fn an_event_on_both_sides_is_no_cause() {
    let entries = [
        TRAINED,
        "save a to = 'file', dtype = 'bf16'",
        "load b from = 'file'",
        "load c from = 'file', omit = ['optimizer.*']",
        "train b",
        "train c",
        "compare c with = 'b'",
    ];
    has_causes("", "", &entries, &["optimizer-not-restored"]);
}

#[test]
fn a_checkpoint_is_compared_with_its_job() {
    for (keys, cause) in [
        ("replicas = 'mean'", "replicas-averaged"),
        ("replicas = 'first'", "one-replica-kept"),
        ("dtype = 'f16'", "precision-lost"),
        ("omit = ['optimizer.*']", "optimizer-not-restored"),
        ("prefix = 'module.'", "key-prefix"),
    ] {
        has_causes(
            LOCAL,
            "",
            &[TRAINED, &format!("{SAVED}, {keys}"), "compare a with = 'file'"],
            &[cause],
        );
    }
}

#[test]
fn an_evaluation_before_the_save_is_compared_with_one_after_the_load() {
    let entries = [
        TRAINED,
        "eval a wrapped = false",
        "save a to = 'file', replicas = 'mean'",
        "load b from = 'file', omit = ['optimizer.*']",
        "eval b wrapped = false",
        "compare b with = 'a', only = ['output']",
    ];
    let finding = has_causes(LOCAL, "", &entries, &["replicas-averaged"]);
    let effects = texts(&finding["effects"]).join(" ");
    assert!(
        effects.contains("outputs differ by up to") && effects.contains("of 50 predictions"),
        "{effects}"
    );
}

#[test]
fn a_copy_takes_the_model_alone() {
    let only_model = "compare b with = 'a', only = ['model.*']";
    has_causes(
        LOCAL,
        "",
        &[TRAINED, "copy b from = 'a', replicas = 'first'", only_model],
        &["one-replica-kept"],
    );
    let entries = [TRAINED, "copy b from = 'a', ema = true", only_model];
    let finding = has_causes("ema = { decay = 0.9 }", "", &entries, &["weights-not-restored"]);
    assert!(
        finding["evidence"][0]["text"].as_str().unwrap().contains("the averaged copy's values")
    );
}

#[test]
fn passes_on_one_side_are_found() {
    let (also, only_model) = ("train b steps = 3", "compare b with = 'a', only = ['model.*']");
    has_causes(
        "",
        "",
        &[TRAINED, also, "forward b steps = 40", only_model],
        &["statistics-differ"],
    );
    let evaluations =
        ["eval a wrapped = false", "eval b", "compare b with = 'a', only = ['output']"];
    has_causes(
        "gpus = 4",
        "",
        &[&[TRAINED, also], &evaluations[..]].concat(),
        &["one-replica-kept"],
    );
    has_causes("gpus = 4", "", &[TRAINED, also, "eval b", only_model], &["one-replica-kept"]);
    let finding = has_causes("", "", &[TRAINED, "train b steps = 5", only_model], &["unexplained"]);
    assert_eq!(finding["first"]["step"], 4);
}

#[test]
fn a_new_gluon_trainer_loses_the_contexts_statistics() {
    let finding = resumed("gpus = 4, strategy = 'gluon'", "", ["", "", ""], &["one-replica-kept"]);
    assert_eq!(finding["first"]["step"], 4);
}

#[test]
fn other_settings_are_unexplained() {
    for job in [
        "init_seed = 9",
        "shuffle = true",
        "batch = 8",
        "clip_grad_norm = 0.01",
        "loss = 'mse'",
        "optimizer = { type = 'sgd', lr = 0.2, momentum = 0.9 }",
        "optimizer = { type = 'sgd', lr = 0.1, momentum = 0.5 }",
        "scheduler = { type = 'step', step_size = 2, gamma = 0.1 }",
        "sync_gradients = false",
    ] {
        let entries = [TRAINED, "train b steps = 3", "compare b with = 'a'"];
        has_causes(SYNCED, &format!("b = {{ {job} }}"), &entries, &["unexplained"]);
    }
}

#[test]
fn a_fault_late_in_a_long_history_is_found() {
    let cycle = "repeat b times = 30, sequence = [{ do = 'train', job = 'b' }, \
        { do = 'save', job = 'b', to = 'own', replicas = 'first' }, { do = 'load', job = 'b', from = 'own' }]";
    let entries = [
        "train a steps = 32",
        cycle,
        "load c from = 'own', omit = ['scheduler.*']",
        "train c steps = 2",
        "compare c with = 'a'",
    ];
    let text = scenario("gpus = 2", "", &entries);
    let finding = &findings(&[text.replace("do = 'repeat', job = 'b'", "do = 'repeat'")])[0];
    assert_eq!(finding["causes"], json!(["scheduler-not-restored"]));
    assert_eq!(finding["first"]["step"], 30);
}

#[test]
fn replicas_say_since_when_they_differ() {
    let entries = [
        TRAINED,
        "perturb a tensor = 'model.fc.bias', replica = 2, value = 1.0",
        "train a",
        "compare a with = 'replicas'",
    ];
    let finding = has_causes(SYNCED, "", &entries, &["replica-weights-differ"]);
    assert_eq!(
        finding["first"],
        json!({"job": "a", "entry": 2, "step": 3, "replica": 2, "tensor": "model.fc.bias", "layer": null})
    );
}

#[test]
fn a_sweep_names_the_cause_of_its_worst_cut() {
    has_causes(
        SYNCED,
        "",
        &["sweep a steps = 4, load = { omit = ['rng.*'] }"],
        &["rng-not-restored"],
    );
    has_causes(
        LOCAL,
        "",
        &["sweep a steps = 4, save = { replicas = 'mixed' }"],
        &["replicas-mixed"],
    );
}
