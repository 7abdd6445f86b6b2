//! What a checkpoint's own values and counters show, and the harmless files that look alike.

use crate::pickled::Pickled;
use crate::support::*;

const MASKED: f32 = f32::NEG_INFINITY;

fn inspect(file: Pickled) -> Outcome {
    Folder::new().write("a", file.bytes()).run("inspect a")
}

fn diff(a: Pickled, b: Pickled) -> Outcome {
    Folder::new().write("a", a.bytes()).write("b", b.bytes()).run("diff a b")
}

fn evidence(outcome: &Outcome) -> String {
    outcome.json["evidence"].to_string()
}

/// A model below `path` after some steps.
fn model(file: Pickled, path: &str, steps: u8) -> Pickled {
    let moved = f32::from(steps) / 8.0;
    file.tensor(&format!("{path}fc.weight"), &[1, 3], &[0.3 + moved, -0.2, 0.7 - moved])
        .vector(&format!("{path}bn.weight"), &[1.0 + moved, 1.0 - moved])
        .vector(&format!("{path}bn.running_mean"), &[moved, 3.0 * moved])
        .vector(&format!("{path}bn.running_var"), &[1.0 + 5.0 * moved, 1.0])
        .integer(&format!("{path}bn.num_batches_tracked"), steps)
}

fn training(steps: u8) -> Pickled {
    let moment = f32::from(steps) / 100.0;
    model(Pickled::default(), "model.", steps)
        .integer("optimizer.state.0.step", steps)
        .tensor("optimizer.state.0.exp_avg", &[1, 3], &[moment, 0.02, 0.0])
        .tensor("optimizer.state.0.exp_avg_sq", &[1, 3], &[moment / 9.0, 0.001, 0.0])
        .integer("optimizer.state.1.step", steps)
        .vector("optimizer.state.1.exp_avg", &[-moment, 0.5])
        .float("optimizer.param_groups.0.eps", 1e-8)
        .integer("step", steps)
}

#[test]
fn an_ordinary_checkpoint_has_no_remark() {
    inspect(model(training(4), "ema.", 3)).passes().lists("remarks", &[]);
    inspect(model(training(0), "ema.", 0)).passes().lists("remarks", &[]);
}

#[test]
fn a_mask_is_not_damage_and_a_weight_with_the_same_value_is() {
    let alibi = [0.0, MASKED, MASKED, -0.5, 0.0, MASKED, -1.0, -0.5, 0.0];
    for (name, shape, values, is_mask) in [
        ("attn.bias", &[1, 2, 2][..], &[0.0, MASKED, 0.0, 0.0][..], true),
        ("logit_mask", &[3], &[0.0, MASKED, 0.0], true),
        ("alibi", &[3, 3], &alibi, true),
        ("attn_mask", &[2, 2], &[0.0, MASKED, f32::NAN, 0.0], false),
        ("attn_mask", &[2, 2], &[0.0, f32::INFINITY, 0.0, 0.0], false),
        ("attn_mask", &[2, 2], &[MASKED; 4], false),
        ("mask_token", &[1, 3], &[0.3, MASKED, 0.1], false),
        ("lora_B.weight", &[2, 2], &[0.0, MASKED, 0.0, 0.0], false),
        ("fc.bias", &[2], &[0.0, MASKED], false),
    ] {
        let outcome = inspect(Pickled::default().tensor(name, shape, values));
        assert_eq!(outcome.json["passed"], is_mask, "{name}: {values:?}");
    }
}

#[test]
fn a_second_moment_of_zero_is_lost_unless_the_square_underflows() {
    let with =
        |first| training(4).tensor("optimizer.state.0.exp_avg", &[1, 3], &[0.04, 0.02, first]);
    inspect(with(1e-5))
        .differs_in(&["optimizer.state.0.exp_avg_sq"])
        .lists("causes", &["precision-lost"]);
    inspect(with(1e-22)).passes();
    let betas = |second| {
        let file = with(1e-5).float("optimizer.param_groups.0.betas.0", 0.9);
        inspect(file.float("optimizer.param_groups.0.betas.1", second))
    };
    betas(0.0).passes();
    betas(0.99).lists("causes", &["precision-lost"]);
}

#[test]
fn an_average_whose_statistics_never_moved_is_named() {
    let sound = model(training(4), "ema.", 3);
    let stale = sound.clone().vector("ema.bn.running_mean", &[0.0; 2]);
    let stale = stale.vector("ema.bn.running_var", &[1.0; 2]);
    inspect(stale.clone()).passes().lists("remarks", &["ema-statistics-stale"]);
    diff(sound, stale).lists("causes", &["ema-statistics-stale"]);
}

#[test]
fn slots_at_different_steps_are_a_remark() {
    let with = |step| inspect(training(4).integer("optimizer.state.1.step", step));
    with(1).passes().lists("remarks", &["different-steps"]);
    with(5).passes().lists("remarks", &["save-not-copied", "different-steps"]);
    inspect(training(4).integer("optimizer_d.state.0.step", 20)).lists("remarks", &[]);
}

#[test]
fn state_for_a_parameter_that_was_not_saved_is_a_remark() {
    let file = training(4).vector("optimizer.state.2.exp_avg", &[0.1, 0.2, 0.3, 0.4]);
    inspect(file.clone()).passes().lists("remarks", &["missing-tensors"]);
    inspect(file.vector("loss.centers", &[1.0, 2.0, 3.0, 4.0])).lists("remarks", &[]);
}

#[test]
fn a_best_model_that_is_not_a_copy_is_named() {
    let copy = model(training(4), "best.", 2);
    let names = ["fc.weight", "bn.weight", "bn.running_mean", "bn.running_var"];
    let share =
        |file: Pickled, name: &&str| file.shared(&format!("best.{name}"), &format!("model.{name}"));
    let shared = names.iter().fold(copy.clone(), share);
    inspect(shared.clone()).passes().lists("remarks", &["save-not-copied"]);
    diff(copy.clone(), shared).lists("causes", &["save-not-copied"]);
    // Equal values are no evidence, and neither is one frozen layer that both use.
    inspect(model(training(4), "best.", 4)).lists("remarks", &[]);
    inspect(share(copy, &"fc.weight")).lists("remarks", &[]);
}

#[test]
fn two_steps_of_a_run_are_neither_permuted_nor_missing() {
    let earlier = model(training(4), "best.", 2).text("kept.0", "4.pt").text("kept.1", "2.pt");
    let later = model(training(6), "best.", 4).text("kept.0", "6.pt").text("kept.1", "4.pt");
    let later = later.text("kept.2", "2.pt");
    diff(earlier.clone(), later.clone()).lists("causes", &["different-steps"]);
    diff(later, earlier).lists("causes", &["different-steps"]);
}

#[test]
fn steps_hide_no_other_difference() {
    diff(training(4), training(6).vector("model.head.weight", &[1.0, 2.0]))
        .lists("causes", &["different-steps", "missing-tensors"]);
    diff(training(4), training(6).float("optimizer.param_groups.0.eps", 1e-6))
        .lists("causes", &["different-steps", "unexplained"]);
    diff(training(4), training(6).integer("step", 4)).lists("causes", &["unexplained"]);
    diff(training(4), training(4).integer("step", 6)).lists("causes", &["unexplained"]);
}

#[test]
fn a_counter_at_twice_the_other_is_pointed_out() {
    let with = |count| {
        let file = training(4).vector("model.bn.running_mean", &[0.7, 0.9]);
        diff(training(4), file.integer("model.bn.num_batches_tracked", count))
    };
    with(8).lists("causes", &["statistics-updated-twice"]);
    with(7).lists("causes", &["statistics-differ"]);
    let scheduled = |count| training(4).integer("scheduler.last_epoch", count);
    let outcome = diff(scheduled(4), scheduled(8));
    assert!(evidence(&outcome).contains("`scheduler.last_epoch` in `b` is exactly twice"));
}

#[test]
fn a_prefix_is_a_cause_only_beside_a_fresh_model() {
    let bare = |path, steps| model(Pickled::default(), path, steps);
    diff(bare("module.", 4), bare("", 0)).lists("causes", &["key-prefix", "weights-not-restored"]);
    diff(bare("module.", 4), bare("", 3))
        .lists("causes", &["different-steps"])
        .lists("remarks", &["key-prefix"]);
    diff(bare("", 4), bare("", 0)).lists("causes", &["unexplained"]);
}

#[test]
fn the_headline_is_not_a_tensor_of_noise() {
    let file = |weight, noise| {
        Pickled::default().vector("fc.bias", &[noise, 0.0]).vector("fc.weight", &[weight, 0.5])
    };
    let outcome = diff(file(1.0, 1e-9), file(1.1, -2e-10));
    assert!(evidence(&outcome).contains("`fc.weight[0]` is 1 in"), "{}", evidence(&outcome));
}
