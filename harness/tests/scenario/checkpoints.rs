//! What `save`, `load` and `copy` keep, refuse and pass over.

use crate::support::*;

/// Trains `main` and saves it as `c`, and goes on with these entries.
fn after_save(keys: &str, entries: &[&str], jobs: &str) -> Outcome {
    let save = format!("do = 'save', to = 'c' {keys}");
    run(&small(&[&["do = 'train', steps = 2", &save], entries].concat(), jobs))
}

#[test]
fn replicas_that_differ_load_into_another_count_only_when_told_how() {
    let jobs = "[jobs.b]\ngpus = 4";
    after_save("", &["do = 'load', job = 'b', from = 'c'"], jobs)
        .ends(2, &["2 replicas cannot load into the 4", "`model.bn.running_mean`"]);
    after_save(
        "",
        &[
            "do = 'load', job = 'b', from = 'c', replicas = 'first'",
            "do = 'compare', job = 'b', with = 'c', replica = 3",
        ],
        jobs,
    )
    .passes();
    after_save("", &["do = 'load', job = 'b', from = 'c', omit = ['*.running_*']"], jobs).passes();
}

#[test]
fn a_missing_tensor_is_an_error_unless_the_load_omits_it_or_is_lenient() {
    let keys = ", omit = ['model.bn.running_var']";
    after_save(keys, &["do = 'load', job = 'b', from = 'c'"], "")
        .ends(2, &["it lacks `bn.running_var`"]);
    after_save(keys, &["do = 'load', job = 'b', from = 'c', omit = ['model.bn.running_var']"], "")
        .passes();
    after_save(keys, &["do = 'load', job = 'b', from = 'c', strict = false"], "")
        .ends(0, &["did not find the keys `model.bn.running_var`"]);
}

#[test]
fn a_wrong_shape_is_an_error_however_lenient_the_load() {
    let load =
        "do = 'load', job = 'b', from = 'c', strict = false, rename = { fc1 = 'fc2', fc2 = 'fc1' }";
    after_save("", &[load], "").ends(2, &["`model.fc2.weight` has the shape [2, 4]", "[4, 3]"]);
    after_save(
        "",
        &["do = 'load', job = 'b', from = 'c', rename = { 'bn.bias' = 'bn.weight' }"],
        "",
    )
    .ends(2, &["both become `model.bn.weight`"]);
}

#[test]
fn another_optimizers_state_is_refused_unless_the_job_needs_none_of_its_own() {
    let load = ["do = 'load', job = 'b', from = 'c'"];
    after_save("", &load, "[jobs.b]\noptimizer.type = 'rmsprop'")
        .ends(2, &["optimizer state does not fit", "square_avg"]);
    after_save("", &load, "[jobs.b]\noptimizer.type = 'sgd'")
        .ends(0, &["skipped the unexpected keys `optimizer.fc1.weight.exp_avg`"]);
    after_save("", &load, "[jobs.b]\nfrozen = ['fc1.*']").ends(0, &["skipped"]);
}

#[test]
fn a_component_that_the_checkpoint_lacks_is_left_as_it_is() {
    let entries = [
        "do = 'train'",
        "do = 'save', to = 'later'",
        "do = 'load', from = 'c'",
        "do = 'compare', with = 'later', only = ['optimizer.*']",
        "do = 'compare', with = 'c', only = ['model.*']",
    ];
    after_save(", omit = ['optimizer.*']", &entries, "").passes();
}

#[test]
fn a_failed_entry_leaves_its_job_as_it_was() {
    // The third batch is short, and gives a replica one sample.
    let entries = [
        "do = 'train', steps = 3, fails = 'more than 1 value'",
        "do = 'train', job = 'fresh', steps = 0",
        "do = 'compare', with = 'fresh', only = ['*']",
    ];
    Folder::with(&small(&entries, "drop_last = false"))
        .run("scenario a.toml --set data.samples=19")
        .passes();
}

#[test]
fn an_expected_failure_that_does_not_come_fails() {
    after_save("", &["do = 'load', from = 'c', fails = 'anything'"], "")
        .ends(1, &["the entry did not fail"]);
    after_save(", prefix = 'module.'", &["do = 'load', from = 'c', fails = 'something else'"], "")
        .ends(1, &["no place for its `module.fc1.weight`"]);
}

#[test]
fn a_copy_takes_the_model_or_its_average_and_nothing_else() {
    let entries = [
        "do = 'copy', job = 'b', from = 'main'",
        "do = 'compare', job = 'b', with = 'main', only = ['model.*']",
        "do = 'assert', job = 'b', tensor = 'scheduler.last_epoch', values = 0",
        "do = 'copy', job = 'b', from = 'main', ema = true",
        "do = 'eval', job = 'b', wrapped = false",
        "do = 'eval', ema = true",
        "do = 'compare', job = 'b', with = 'main', only = ['output']",
        "do = 'compare', job = 'b', with = 'main', only = ['model.*'], expect = 'different'",
    ];
    after_save("", &entries, "ema = { decay = 0.9 }").passes();
}

#[test]
fn a_dump_is_a_checkpoint_from_which_a_run_resumes_exactly() {
    let folder = Folder::with(&small(&["do = 'train', steps = 2"], "shuffle = true"));
    folder.run("scenario a.toml --no-snapshot --dump .").passes();
    let entries = [
        "do = 'train', steps = 2",
        "do = 'compare', with = 'a/main.safetensors', only = ['*']",
        "do = 'train', steps = 2",
        "do = 'load', job = 'b', from = 'a/main.safetensors'",
        "do = 'train', job = 'b', steps = 2",
        "do = 'compare', job = 'b', with = 'main', only = ['*']",
    ];
    folder.write("b.toml", small(&entries, "shuffle = true"));
    folder.run("scenario b.toml --no-snapshot").passes();
}

#[test]
fn a_file_from_pytorch_loads_and_is_compared_for_what_it_holds() {
    let folder =
        Folder::with(&small(&["do = 'load', from = 'w.pt'", "do = 'compare', with = 'w.pt'"], ""));
    folder.copy("harness/tests/files/fixtures/weights.pt", "w.pt");
    folder
        .run("scenario a.toml --no-snapshot -v")
        .ends(0, &["9 tensors", "w.pt` does not have them: scheduler, rng, data"]);
}

#[test]
fn a_file_that_cannot_load_is_refused_before_anything_runs() {
    // The first entry would end the run with another error.
    let folder = Folder::with(&small(
        &["do = 'assert', tensor = 'loss', values = 0", "do = 'load', from = 'w.pt'"],
        "",
    ));
    folder.copy("harness/tests/files/fixtures/wrapped.pt", "w.pt");
    folder.run("scenario a.toml").ends(2, &["a.toml:3", "module.fc1.weight`"]);
}
