//! Series of checkpoints, and folders that have lost a file.

use std::fs;

use serde_json::json;

use crate::support::*;

fn weights(value: f32) -> Vec<u8> {
    vectors(&[("fc.weight", &[1.0, value])])
}

/// A weight, and one number with no axes.
fn with_number(value: f32, name: &str, number: f32) -> Vec<u8> {
    let header = json!({
        "fc.weight": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        name: {"dtype": "F32", "shape": [], "data_offsets": [8, 12]},
    });
    with_header(header, bytemuck::cast_slice(&[1.0, value, number]))
}

#[test]
fn folders_numbered_from_zero_are_a_series() {
    let folder = Folder::new();
    folder.copy("trainer", "run/checkpoint_0").copy("trainer", "run/checkpoint_1");
    folder.run("inspect run").passes().notes("inspected alone");
    fs::remove_file(folder.path("run/checkpoint_1/optimizer.pt")).unwrap();
    for line in ["inspect run", "inspect run/checkpoint_*"] {
        folder.run(line).fails_with("lacks `optimizer.pt`").lists("causes", &["missing-tensors"]);
    }
}

#[test]
fn counters_tell_a_series_from_replicas() {
    for (stem, epochs, is_series) in [
        ("model_", [0.0, 1.0, 2.0], true),
        ("model_ep", [0.0, 0.0, 0.0], true),
        ("model_", [0.0, 0.0, 0.0], false),
        ("model_", [0.0, 0.0, 1.0], false),
        ("model_rank", [0.0, 1.0, 2.0], false),
    ] {
        let folder = Folder::new();
        for (at, epoch) in (0_u8..).zip(epochs) {
            folder.write(&format!("a/{stem}{at}.pt"), with_number(at.into(), "epoch", epoch));
        }
        for line in ["inspect a", "inspect a/*.pt"] {
            let outcome = folder.run(line);
            match is_series {
                true => outcome.passes().notes("inspected alone"),
                false => outcome.fails_with("replica-weights-differ"),
            };
        }
    }
}

#[test]
fn a_series_is_not_compared_with_one_checkpoint() {
    let folder = Folder::new();
    folder.write("a/step1.pt", weights(1.0)).write("a/step2.pt", weights(2.0));
    for line in ["diff a a/step2.pt", "diff a/step2.pt a"] {
        folder.run(line).is_refused(&["series", "step2.pt"]);
    }
    folder.write("a/model.safetensors", weights(2.0));
    folder.run("diff a a/step2.pt --except step*").passes();
}

#[test]
fn a_gap_among_ranks_is_named() {
    for (ranks, lost) in [(vec![0, 2], "rank 1"), (vec![1, 2], "rank 0"), (vec![1], "rank 0")] {
        let folder = Folder::new();
        for rank in &ranks {
            folder.write(&format!("a/ckpt_rank{rank}.pt"), weights(1.0));
        }
        folder.write("whole", weights(1.0)).run("diff whole a").is_inconclusive(lost);
        folder.run("inspect a").is_inconclusive(lost);
        if ranks.len() > 1 {
            let outcome = folder.run("inspect a/*.pt");
            assert!(outcome.passes().json["warnings"].to_string().contains(lost));
        }
    }
    Folder::new().write("a/lora_rank8.pt", weights(1.0)).run("inspect a").passes();
}

#[test]
fn a_pipeline_needs_the_weights_of_each_model() {
    let folder = Folder::new();
    let index = json!({"unet": ["d", "U"], "vae": ["d", "V"], "checker": [null, null]});
    for side in ["a", "b"] {
        folder.write(&format!("{side}/model_index.json"), index.to_string());
        for (part, value) in [("unet", 2.0), ("vae", 3.0)] {
            folder.write(&format!("{side}/{part}/config.json"), "{\"a\": 1}");
            folder.write(&format!("{side}/{part}/model.safetensors"), weights(value));
        }
    }
    folder.run("inspect b").passes();
    fs::remove_file(folder.path("b/vae/model.safetensors")).unwrap();
    folder.run("inspect b").fails_with("describes `vae`");
    folder.run("diff a b").differs_in(&["vae.fc.weight"]).lists("causes", &["missing-tensors"]);
    fs::remove_dir_all(folder.path("b/vae")).unwrap();
    folder.run("inspect b").fails_with("describes `vae`");
}

#[test]
fn an_adapter_needs_its_weights() {
    let folder = Folder::new();
    folder.write("a/adapter_config.json", "{\"peft_type\": \"LORA\"}");
    folder.copy("trainer", "a/checkpoint-1").run("inspect a").fails_with("describes an adapter");
    folder.write("a/adapter_model.safetensors", weights(1.0)).run("inspect a").passes();
}

#[test]
fn a_trainers_step_gives_its_place_in_the_epoch() {
    let folder = Folder::new();
    folder.copy("trainer", "a").write("a/trainer_state.json", "{\"global_step\": 3}");
    let outcome = folder.run("inspect a");
    outcome.notes("follows from `trainer_state.global_step`");
    assert!(!outcome.json["notes"].to_string().contains("position within an epoch"));
}

#[test]
fn a_single_number_in_a_state_dict_is_a_weight() {
    let folder = Folder::new();
    folder.write("a", with_number(1.0, "logit_scale", f32::NAN));
    folder.run("inspect a").differs_in(&["logit_scale"]);
    folder.write("a", with_number(1.0, "val_loss", f32::NAN)).run("inspect a").passes();
}

#[test]
fn a_parameter_beside_the_model_is_a_weight() {
    run("inspect @lone_parameter.pt").differs_in(&["logit_scale"]);
    let folder = Folder::new();
    folder.write("bare", weights(2.0));
    folder.run("diff @lone_parameter.pt bare").differs_in(&["logit_scale"]);
}

#[test]
fn an_observer_starts_with_an_empty_range() {
    let (folder, names) = (Folder::new(), ["observer.min_val", "observer.max_val"]);
    let inspect = |[min, max]: [f32; 2]| {
        folder.write("a", vectors(&[(names[0], &[min]), (names[1], &[max])])).run("inspect a")
    };
    inspect([f32::INFINITY, f32::NEG_INFINITY]).passes();
    inspect([0.0, f32::INFINITY]).differs_in(&names[1..]);
    inspect([f32::NAN, 1.0]).differs_in(&names[..1]);
}

#[test]
fn a_model_without_data_is_not_converted() {
    let folder = Folder::new();
    let call = b"ctorch._utils\n_rebuild_meta_tensor_no_storage\n(ctorch\nfloat32\nK\x02\x85K\x01\x85\x89tR";
    folder.write("meta.pkl", [&b"\x80\x04}\x8c\x06weight"[..], call, b"s."].concat());
    folder.run("convert meta.pkl out.safetensors").is_refused(&["meta tensors"]);
    assert!(!folder.path("out.safetensors").exists());
}

#[test]
fn diff_names_the_file_that_a_folder_has_lost() {
    for name in ["config.json", "model.safetensors", "optimizer.pt"] {
        let folder = Folder::new();
        std::fs::remove_file(folder.copy("trainer", "a").path("a").join(name)).unwrap();
        for line in ["diff a @trainer", "diff @trainer a"] {
            folder.run(line).fails_with(&format!("`a` lacks the file `{name}`"));
        }
    }
}
