//! What is no tensor is kept and compared, and the options of a comparison.

use crate::support::*;

#[test]
fn a_changed_epoch_rate_slot_and_generator_each_show() {
    run("diff @training.pt @training_changed.pt").differs_in(&[
        "epoch",
        "optimizer.state.fc2.weight.exp_avg",
        "optimizer.param_groups.0.lr",
        "rng.1",
    ]);
}

#[test]
fn a_pickled_call_is_compared_and_not_made() {
    let folder = Folder::new();
    folder.run("diff @explosive_a.pt @explosive_b.pt").differs_in(&["trap.0"]);
    assert_eq!(names_in(&folder.path("")), [""; 0]);
}

#[test]
fn two_pickled_modules_are_compared_in_their_modes_too() {
    let modes = ["fc1.training", "bn.training", "fc2.training", "training"];
    run("diff @module.pt @module_eval.pt").differs_in(&modes);
    run("diff @weights.pt @module_eval.pt").is_equal_in(9).notes("beyond their `state_dict()`");
}

#[test]
fn inspect_shows_python_values() {
    let outcome = run("inspect @protocol4.pkl");
    let (names, values) = (outcome.column("tree", "name"), outcome.column("tree", "value"));
    for (name, value) in [
        ("scalar", "0.25"),
        ("args.__class__", "<argparse.Namespace>"),
        ("args.lr", "0.1"),
        ("args.out", "<pathlib.PurePosixPath('/runs/a')>"),
        ("objects.0", "<__main__.Mode(1)>"),
        ("objects.1.depth", "3"),
        ("values.2", "-1180591620717411303424"),
        ("values.3", "9223372036854775808"),
        ("values.5", "é世\n"),
        ("values.7", "{1, 3}"),
        ("keys.(2, 'a')", "1"),
        ("itself", "<the object 1 up>"),
    ] {
        let at = names.iter().position(|found| found == name).expect(name);
        assert_eq!(values[at], value, "{name}");
    }
}

#[test]
fn inspect_says_what_a_checkpoint_lacks() {
    run("inspect @training.pt").passes().notes("lacks the state of: position within an epoch.");
    run("inspect @lightning.ckpt").passes().notes("lacks the state of: gradient scaler,");
    run("inspect @wrapped.pt").passes().notes("of: optimizer,").lists("remarks", &["key-prefix"]);
}

#[test]
fn inspect_fails_on_damage_to_the_model_but_not_on_an_infinite_record() {
    let folder = Folder::new();
    for (name, value) in [("fc.weight", f32::NAN), ("bn.running_var", -1.0)] {
        folder.write("a", vectors(&[("best_loss", &[f32::INFINITY]), (name, &[1.0, value])]));
        folder.run("inspect a").differs_in(&[name]).lists("causes", &["non-finite"]);
    }
}

#[test]
fn patterns_pick_leaves_by_either_name() {
    let diff = |options: &str| run(&format!("diff @training.pt @training_changed.pt {options}"));
    diff("--only model.*").is_equal_in(9);
    diff("--except optimizer.* --except rng.*").differs_in(&["epoch"]);
    diff("--only optimizer.state.4.*").differs_in(&["optimizer.state.fc2.weight.exp_avg"]);
    diff("--only modle.*").is_refused(&["modle.*"]);
    run("diff @weights.pt @wrapped.pt --only *.module.fc1.*").is_equal_in(2);
}

#[test]
fn only_a_tolerance_that_was_given_passes_a_difference() {
    let folder = Folder::new();
    folder.write("a", vectors(&[("w", &[1.0, 100.0])]));
    folder.write("b", vectors(&[("w", &[1.001, 100.0])]));
    for options in ["", " --rtol 1e-6", " --atol 1e-4"] {
        folder.run(&format!("diff a b{options}")).differs_in(&["w"]);
    }
    for options in ["--rtol 2e-5", "--atol 2e-3"] {
        assert_eq!(folder.run(&format!("diff a b {options}")).passes().json["verdict"], "close");
    }
    folder.run("diff a b --rtol -1").is_refused(&["rtol"]);
    folder.run("diff a b --atol nan").is_refused(&["atol"]);
}

#[test]
fn a_tensor_that_is_split_over_threads_is_compared_and_verified_whole() {
    const LEN: usize = 1_100_000;
    let archive = |values: &[f32]| {
        let members = vec![("w.npy".into(), npy(&format!("({LEN},)"), values))];
        zip(&members, zip::CompressionMethod::Stored)
    };
    let (folder, mut values) = (Folder::new(), vec![1.0; LEN]);
    folder.write("a.npz", archive(&values));
    values[LEN - 1] = 1.5;
    let changed = archive(&values);
    folder.write("b.npz", &changed).run("diff a.npz b.npz").differs_in(&["w"]);
    // The values are those of the first file again, but the checksum is not.
    folder.write("c.npz", replaced(&changed, &1.5_f32.to_le_bytes(), &1.0_f32.to_le_bytes()));
    folder.run("diff a.npz c.npz --only w").is_refused(&["c.npz", "CRC"]);
}

#[test]
fn one_checksum_for_equal_bytes_still_checks_both_files() {
    let sound = bytes_of("shards/whole.pt");
    let (_, weight) = unzip(&sound).into_iter().find(|(name, _)| name.ends_with("data/0")).unwrap();
    let crc = crc32fast::hash(&weight).to_le_bytes();
    let folder = Folder::new();
    folder.write("damaged.pt", replaced(&replaced(&sound, &crc, b"XXXX"), &crc, b"XXXX"));
    for files in ["@shards/whole.pt damaged.pt", "damaged.pt @shards/whole.pt"] {
        folder.run(&format!("diff {files} --only *.weight")).is_refused(&["damaged.pt", "CRC"]);
    }
}
