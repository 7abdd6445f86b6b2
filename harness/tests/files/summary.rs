//! What reports show of a checkpoint, and what they leave out.

use replicheck::files::{self, DiffOptions};

use crate::pickled::Pickled;
use crate::support::*;

#[test]
fn inspect_fits_on_a_screen_and_the_rest_can_be_asked_for() {
    let report = files::inspect(fixture("training.pt"), &()).unwrap();
    assert!(report.to_string().lines().count() <= 30, "{report}");
    let leaves = run("inspect @training.pt").column("tree", "name").len();
    assert!(leaves > 30 && report.to_terminal(true, 100).lines().count() > leaves);
    assert_eq!(run("inspect @training.pt --only *.exp_avg").column("tree", "name").len(), 6);
}

#[test]
fn inspect_checks_the_leaves_that_it_does_not_list() {
    let folder = Folder::new();
    folder.write("a", vectors(&[("a.weight", &[1.0, 2.0]), ("b.weight", &[1.0, f32::NAN])]));
    folder.run("inspect a --only a.*").differs_in(&["b.weight"]);
}

#[test]
fn a_pattern_that_matches_nothing_gets_a_warning() {
    let only = ["The `--only` pattern `*.wieght` matches nothing."];
    for command in [
        "inspect @weights.pt",
        "diff @weights.pt @wrapped.pt",
        "diff @weights.pt @weights.pt --by-content",
    ] {
        run(&format!("{command} --only *.bias --only *.wieght")).passes().lists("warnings", &only);
    }
    run("diff @weights.pt @weights.pt --except x")
        .passes()
        .lists("warnings", &["The `--except` pattern `x` matches nothing."]);
}

#[test]
fn trainers_have_their_place_in_the_epoch_and_their_scheduler() {
    let lacks = |file: Pickled, part: &str| {
        let file = file.vector("fc.weight", &[1.0, 2.0]).bytes();
        let notes = Folder::new().write("a", file).run("inspect a").json["notes"].clone();
        let mut notes = notes.as_array().unwrap().iter().map(|note| note.as_str().unwrap());
        notes.find(|note| note.starts_with("It lacks")).unwrap().contains(part)
    };
    let with = |name| Pickled::default().integer(name, 3);
    assert!(lacks(with("epoch"), "position"));
    assert!(!lacks(with("loops.fit_loop.epoch_loop.batch_progress.current.completed"), "position"));
    assert!(!lacks(with("trainer_state.global_step"), "position"));
    assert!(!lacks(with("mp_rank_00_model_states.lr_scheduler.last_batch_iteration"), "scheduler"));
    assert!(lacks(Pickled::default().none("lr_scheduler"), "scheduler"));
}

#[test]
fn advice_is_for_the_framework_of_the_files() {
    let advice = |a, b| {
        files::diff(fixture(a), fixture(b), &DiffOptions::default(), &()).unwrap().to_string()
    };
    let (torch, mxnet) = (advice("weights.pt", "tied.pt"), advice("gluon.params", "list.params"));
    assert!(torch.contains("load_state_dict") && !torch.contains("allow_missing"), "{torch}");
    assert!(mxnet.contains("allow_missing") && !mxnet.contains("load_state_dict"), "{mxnet}");
}
