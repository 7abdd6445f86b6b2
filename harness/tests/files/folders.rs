//! Folders and patterns: which files are replicas, shards or parts.

use std::fs;

use serde_json::json;

use crate::support::*;

fn statistics(value: f32) -> Vec<u8> {
    vectors(&[("bn.weight", &[1.0, 2.0]), ("bn.running_mean", &[value, 0.5])])
}

#[test]
fn ranks_are_replicas_in_numeric_order() {
    let folder = Folder::new();
    for rank in 0..12 {
        folder.write(&format!("run/rank{rank}.pt"), statistics(f32::from(rank == 10)));
        folder.write(&format!("each/rank_{rank}/a.pt"), statistics(f32::from(rank == 10)));
    }
    for argument in ["run", "run/rank*.pt", "each", "each/*"] {
        let outcome = folder.run(&format!("inspect {argument}"));
        let replicas = outcome.differs_in(&["bn.running_mean"]).column("tensors", "replicas");
        assert_eq!(replicas, [json!([10])], "{argument}");
    }
}

#[test]
fn a_merged_file_is_traced_to_its_ranks() {
    let folder = Folder::new();
    folder.write("r0", statistics(1.0)).write("r1", statistics(2.0));
    for (value, cause) in [(1.5, "replicas-averaged"), (2.0, "one-replica-kept")] {
        folder.write("merged", statistics(value)).run("diff r? merged").lists("causes", &[cause]);
    }
}

#[test]
fn more_replicas_than_a_process_may_have_open_files_are_read() {
    let (folder, file) = (Folder::new(), vectors(&[("w", &[1.0; 17_000])]));
    (0..1100).for_each(|rank| _ = folder.write(&format!("r{rank}"), &file));
    folder.run("inspect r*").passes().notes("1100 replicas");
}

#[test]
fn epochs_in_a_folder_are_no_replicas() {
    let folder = Folder::new();
    folder.write("a/epoch1.pt", statistics(1.0)).write("a/epoch2.pt", statistics(2.0));
    folder.write("b/epoch1.pt", statistics(1.0)).write("b/epoch2.pt", statistics(3.0));
    folder.run("inspect a").passes();
    folder.run("diff a b").differs_in(&["epoch2.bn.running_mean"]);
}

#[test]
fn a_trainers_files_are_its_parts() {
    let folder = Folder::new();
    folder.copy("trainer", "run/checkpoint-1").copy("trainer", "run/checkpoint-2");
    folder.copy("trainer", "other").run("diff @trainer other").passes();
    folder.copy("trainer", "other/checkpoint-1");
    folder.run("diff @trainer other").is_refused(&["series", "checkpoint-1"]);
    folder.run("diff @trainer @tied.pt").is_equal_in(3).notes("`optimizer`, `rng_state`");
    let names = folder.run("inspect run").passes().column("tree", "name");
    assert!(names.contains(&"checkpoint-2.model.head.bias".into()), "{names:?}");
    folder.write("other/optimizer.pt", "");
    folder.run("inspect other").is_refused(&["optimizer.pt", "empty"]);
}

#[test]
fn what_lies_beside_distributed_shards_is_read_or_named() {
    let folder = Folder::new();
    folder.copy("tiled", "a").write("a/meta.pt", vectors(&[("loss", &[1.0])])).write("a/log", "");
    folder.run("diff a @tiled").differs_in(&["loss"]).notes("`log`");
    // Accelerate keeps each distributed checkpoint in a folder beside its other files.
    folder.copy("tiled", "b/optimizer_0").copy("weights.pt", "b/scheduler.bin");
    let names = folder.run("inspect b").passes().column("tree", "name");
    assert!(names.contains(&"optimizer_0.tiles".into()), "{names:?}");
}

#[test]
fn numbered_shards_are_one_model_and_must_all_be_there() {
    let folder = Folder::new();
    folder.copy("indexed/a.safetensors", "m/model-00001-of-00002.safetensors");
    folder.run("inspect m").is_refused(&["a shard is missing"]);
    folder.copy("indexed/b.safetensors", "m/model-00002-of-00002.safetensors");
    folder.run("diff m @weights.pt").is_equal_in(9);
    folder.run("diff m/*.safetensors @weights.pt").is_equal_in(9);
}

#[test]
fn a_missing_or_torn_shard_is_named() {
    for (source, file, reason) in [
        ("indexed", "b.safetensors", "is missing"),
        ("tiled", "__2_0.distcp", "is missing"),
        ("tiled", ".metadata", "did not finish"),
    ] {
        let (folder, path) = (Folder::new(), format!("a/{file}"));
        folder.copy(source, "a").write(&path, &bytes_of(&format!("{source}/{file}"))[..300]);
        folder.run("inspect a").is_refused(&[file, "cut short"]);
        fs::remove_file(folder.path(&path)).unwrap();
        folder.run("inspect a").is_refused(&[file, reason]);
    }
}

#[test]
fn an_index_must_tell_the_truth_and_stay_in_its_folder() {
    let folder = Folder::new();
    folder.copy("indexed", "m").copy("indexed/a.safetensors", "outside");
    let absolute = folder.path("outside");
    for (tensor, file, reason) in [
        ("bn.bias", "../outside", "outside its folder"),
        ("bn.bias", absolute.to_str().unwrap(), "outside its folder"),
        ("fc1.bias", "a.safetensors", "`fc1.bias` is missing"),
        ("bn.bias", "model.safetensors.index.json", "not a checkpoint"),
    ] {
        let index = json!({"weight_map": {tensor: file}}).to_string();
        folder
            .write("m/model.safetensors.index.json", index)
            .run("inspect m")
            .is_refused(&[reason]);
    }
}
