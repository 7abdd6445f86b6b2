//! `equal` and `sound` mean that everything was read: subfolders, JSON, archives and the rest.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::*;

const ONNX: &[u8] = b"\x08\x08\x12\x07pytorch\x1a\x00\x01";

fn weights(value: f32) -> Vec<u8> {
    vectors(&[("fc.weight", &[1.0, value])])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn tar(members: &Members) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Folders `a` and `b` with the same weights.
fn two_models() -> Folder {
    let folder = Folder::new();
    folder.write("a/model.safetensors", weights(1.0)).write("b/model.safetensors", weights(1.0));
    folder
}

#[test]
fn weights_in_a_subfolder_or_in_gzip_count() {
    for (file, leaf) in [
        ("2_Dense/model.safetensors", "2_Dense.fc.weight"),
        ("deep/er/head.pt", "deep.fc.weight"),
        ("head.pt.gz", "head.fc.weight"),
    ] {
        let folder = two_models();
        let write = |side: &str, value| {
            let bytes = if file.ends_with(".gz") { gzip(&weights(value)) } else { weights(value) };
            folder.write(&format!("{side}/{file}"), bytes);
        };
        write("a", 2.0);
        folder.run("diff a b").differs_in(&[leaf]);
        write("b", 2.0);
        folder.run("diff a b").is_equal_in(2);
        write("b", f32::NAN);
        folder.run("diff a b").differs_in(&[leaf]);
        folder.run("inspect b").differs_in(&[leaf]);
    }
}

#[test]
fn convert_takes_only_the_main_checkpoint_of_a_folder() {
    let folder = two_models();
    folder
        .write("a/config.json", "{\"torn")
        .write("a/checkpoint-1/model.safetensors", weights(5.0));
    folder.run("convert a out.safetensors").passes().notes("`checkpoint-1`, `config.json`");
    assert_eq!(folder.run("inspect out.safetensors").column("tree", "name"), ["fc.weight"]);
}

#[test]
fn json_is_compared_by_its_values() {
    let folder = two_models();
    let diff = |a: &str, b: &str| folder.write("a/c.json", a).write("b/c.json", b).run("diff a b");
    let python = r#"{"loss": NaN, "best": -Infinity, "r": [1e-3, "a\\\"NaN"]}"#;
    let edited = "\u{feff}{\"r\":[0.001,\"a\\\\\\\"NaN\"],\r\n\"best\":-Infinity,\"loss\":NaN}";
    diff(python, edited).is_equal_in(5);
    for [a, b] in [
        ["8", "64"],
        ["8", "\"8\""],
        ["NaN", "\"NaN\""],
        ["0.1", "0.10000000000000002"],
        ["123456789012345678901234567890", "123456789012345678901234567891"],
    ] {
        diff(&format!("{{\"x\": {a}}}"), &format!("{{\"x\": {b}}}")).differs_in(&["c.x"]);
    }
    diff("{\"x\": 1}\n{\"x\": 2}\n", "{\"x\": 1}\n{\"x\": 3}\n").differs_in(&["c.1.x"]);
    let long = |last| json!({"log": (0..1000).chain([last]).collect::<Vec<_>>()}).to_string();
    diff(&long(1), &long(2)).differs_in(&["c.log"]);
    folder.run("diff a b --except c.*").is_equal_in(1);
}

#[test]
fn json_that_is_cut_anywhere_is_damage() {
    let (folder, whole) = (two_models(), r#"{"global_step": 18, "é\"": [NaN, true]}"#.as_bytes());
    for len in 0..whole.len() {
        folder.write("a/trainer_state.json", &whole[..len]);
        folder.run("inspect a").is_refused(&["trainer_state.json"]);
    }
    folder.write("a/trainer_state.json", whole).run("inspect a").passes();
}

#[test]
fn an_unread_file_must_have_the_same_bytes() {
    for name in ["README.md", "onnx/model.onnx"] {
        let folder = two_models();
        folder.write(&format!("a/{name}"), ONNX).run("diff a b").is_inconclusive(name);
        folder.write(&format!("b/{name}"), ONNX).run("diff a b").is_equal_in(1);
        folder.write(&format!("b/{name}"), replaced(ONNX, b"\x01", b"\x02"));
        folder.run("diff a b --rtol 1").is_inconclusive(name);
        folder.run(&format!("diff a b --except {name}")).is_equal_in(1);
    }
}

#[test]
fn an_allowed_cause_does_not_pass_an_unread_file() {
    let folder = two_models();
    let with_head = vectors(&[("fc.weight", &[1.0, 1.0]), ("head.weight", &[2.0])]);
    let line = "diff a b --allow missing-tensors";
    folder.write("b/model.safetensors", with_head).run(line).passes();
    folder.write("a/model.onnx", ONNX).run(line).differs_in(&["head.weight"]);
}

#[test]
fn documents_are_no_false_alarm_but_unread_weights_never_pass() {
    let folder = two_models();
    folder.write("a/README.md", "# A model").write("a/merges.txt", "a b").write("a/latest", "7");
    folder.write("a/tokenizer.model", b"\n\x0e\0").write("a/runs/events.out.tfevents.1", [0; 9]);
    folder.write("a/config.json", "{\"layers\": 2}");
    folder.run("inspect a").passes().notes("`tokenizer.model`");
    folder.run("diff a b/model.safetensors").is_equal_in(1).notes("`config.json`");
    let keras = zip(&vec![("model.weights.h5".into(), vec![1])], Stored);
    for (name, bytes) in [
        ("model.onnx", ONNX),
        ("flax_model.msgpack", b"\x81\xa6params\x80"),
        ("model.keras", &keras),
        ("weights.dat", b"\0\0\x80\x3f\0\0\0\x40\x01"),
        ("more", b"version https://git-lfs.github.com/spec/v1"),
    ] {
        let folder = two_models();
        folder.write(&format!("a/{name}"), bytes).run("inspect a").is_inconclusive(name);
        folder.run("diff a b/model.safetensors").is_inconclusive(name);
    }
}

#[test]
fn a_model_in_two_formats_counts_once_only_if_they_agree() {
    let folder = two_models();
    folder.write("a/pytorch_model.bin", weights(1.0)).run("diff a b").is_equal_in(1);
    folder.write("a/pytorch_model.bin", weights(f32::NAN));
    folder.run("inspect a").differs_in(&["pytorch_model.fc.weight"]);
    folder.run("diff a b").differs_in(&["pytorch_model.fc.weight"]);
}

#[test]
fn an_archive_equals_its_folder() {
    for name in ["trainer", "tiled", "indexed"] {
        let member = |file: String| (format!("run/{file}"), bytes_of(&format!("{name}/{file}")));
        let members: Members = names_in(&fixture(name)).into_iter().map(member).collect();
        let (folder, packed) = (Folder::new(), tar(&members));
        let leaves = run(&format!("diff @{name} @{name}")).json["compared"].as_u64().unwrap();
        for archive in [zip(&members, Stored), zip(&members, Deflated), gzip(&packed), packed] {
            folder.write("packed", &archive).run("inspect packed").passes();
            folder.run(&format!("diff packed @{name}")).is_equal_in(leaves as usize);
            folder.write("packed", &archive[..archive.len() * 2 / 3]);
            folder.run("inspect packed").is_refused(&["packed", "cut short"]);
        }
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    let folder = Folder::new();
    let refuses = |bytes: &[u8], texts| folder.write("x", bytes).run("inspect x").is_refused(texts);
    let members = vec![("model.pt".into(), weights(1.0)), ("ema.pt".into(), vec![0; 64])];
    refuses(&tar(&members), &["ema.pt", "zeros"]);
    refuses(&tar(&members)[..1024], &["cut short"]);
    refuses(&zip(&vec![("../model.pt".into(), weights(1.0))], Stored), &["outside"]);
    let mut flipped = gzip(&weights(1.0));
    *flipped.iter_mut().nth_back(5).unwrap() ^= 1;
    refuses(&flipped, &["damaged gzip"]);
    refuses(&(0..5).fold(weights(1.0), |bytes, _| gzip(&bytes)), &["nest"]);
}

#[test]
fn a_users_data_pkl_does_not_hide_the_rest_of_a_zip() {
    let members =
        vec![("data.pkl".into(), bytes_of("protocol2.pkl")), ("w.pt".into(), weights(f32::NAN))];
    Folder::new()
        .write("x.zip", zip(&members, Stored))
        .run("inspect x.zip")
        .differs_in(&["w.fc.weight"]);
}

#[test]
fn a_checkpoint_that_has_lost_a_file_is_named() {
    let folder = Folder::new();
    let remove = |name: &str| std::fs::remove_file(folder.path(name)).unwrap();
    folder.copy("trainer", "run/checkpoint-10").copy("trainer", "run/checkpoint-20");
    folder.run("inspect run").passes();
    folder.write("run/checkpoint-30/config.json", "{}");
    folder.run("inspect run").fails_with("`checkpoint-30` lacks `model.safetensors`");
    remove("run/checkpoint-20/optimizer.pt");
    folder.run("inspect run").fails_with("`checkpoint-20` lacks `optimizer.pt`");
    remove("run/checkpoint-20/rng_state.pth");
    folder.run("diff run/checkpoint-10 run/checkpoint-20").is_inconclusive("`optimizer`");
    remove("run/checkpoint-10/model.safetensors");
    folder.run("inspect run/checkpoint-10").fails_with("no weights");
    folder.run("inspect run/checkpoint-10/optimizer.pt").passes();
}

#[test]
fn each_checkpoint_of_a_series_is_inspected_alone() {
    let folder = Folder::new();
    folder.write("a/checkpoint-100.pt", weights(1.0)).write("a/checkpoint-200.pt", weights(2.0));
    for argument in ["a", "a/checkpoint-*.pt"] {
        folder.run(&format!("inspect {argument}")).passes().notes("inspected alone");
    }
    folder.write("a/checkpoint-300.pt", weights(f32::NAN));
    folder.run("inspect a").differs_in(&["checkpoint-300.fc.weight"]);
    for (name, value) in [("1_rank0", 1.0), ("1_rank1", 1.0), ("2_rank0", 2.0), ("2_rank1", 3.0)] {
        folder.write(&format!("b/step{name}.pt"), weights(value));
    }
    folder.run("inspect b").differs_in(&["step2.fc.weight"]);
}

#[test]
fn ranks_are_replicas_with_a_subfolder_beside_them() {
    let folder = Folder::new();
    folder.write("a/rank0.pt", weights(1.0)).write("a/rank1.pt", weights(2.0));
    folder.write("a/old/model.pt", weights(3.0)).run("inspect a").differs_in(&["fc.weight"]);
}

#[cfg(unix)]
#[test]
fn a_link_to_a_folder_above_is_not_followed() {
    let folder = two_models();
    std::os::unix::fs::symlink(".", folder.path("a/again")).unwrap();
    folder.run("diff a b").is_equal_in(1);
}

#[test]
fn meta_tensors_hold_no_data() {
    run("diff @unusual.pt @unusual.pt").is_inconclusive("no data");
    run("inspect @unusual.pt").is_inconclusive("no data");
    run("diff @unusual.pt @unusual.pt --except meta").passes();
}

#[test]
fn all_of_a_pickled_module_counts() {
    run("diff @layers.pt @layers_reordered.pt").differs_in(&["_modules"]);
    run("diff @layers.pt @layers_frozen.pt").differs_in(&["fc.weight.requires_grad"]);
    // The wrapper changes every name, so that the attributes are not paired.
    run("diff @module.pt @compiled.pt").passes();
    run("diff @module_eval.pt @compiled.pt").is_inconclusive("state_dict()");
    let folder = Folder::new();
    folder.run("convert @layers_with_table.pt out.safetensors").passes();
    folder.run("diff @layers_with_table.pt out.safetensors").is_inconclusive("`table`");
}

#[test]
fn the_code_of_torchscript_counts() {
    let mut members = unzip(&bytes_of("scripted.pt"));
    members.iter_mut().find(|(name, _)| name.ends_with(".py")).unwrap().1.push(b'#');
    let folder = Folder::new();
    folder
        .write("b.pt", zip(&members, Stored))
        .run("diff @scripted.pt b.pt")
        .is_inconclusive(".py");
}

#[test]
fn a_complex_tensor_is_not_its_pairs_of_real_numbers() {
    let folder = Folder::new();
    folder.write("real", npy("(1, 2)", &[1.0, 2.0]));
    folder.write("complex", replaced(&npy("(1,)", &[1.0, 2.0]), b"<f4", b"<c8"));
    folder.run("diff complex real").differs_in(&["array.dtype"]);
}

#[test]
fn arrays_of_text_and_records_must_be_whole() {
    let folder = Folder::new();
    for name in ["text.npy", "void.npy", "records.npy"] {
        run(&format!("inspect @{name}")).passes();
        let whole = bytes_of(name);
        // Each of the three rows could have lost four bytes.
        folder
            .write("cut", &whole[..whole.len() - 12])
            .run("inspect cut")
            .is_refused(&["cut short"]);
    }
}

#[test]
fn four_bit_tensors_are_read_as_their_bytes() {
    let folder = Folder::new();
    folder.run("convert @four_bits.pt out.safetensors").passes();
    let written = std::fs::read(folder.path("out.safetensors")).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&written).unwrap();
    assert_eq!(tensors.tensor("w").unwrap().data(), [0x10, 0x32, 0x54, 0x76]);
}

#[test]
fn formats_that_are_not_read_are_named() {
    let holding = |name: &str| zip(&vec![(name.into(), b"words".into())], Stored);
    for (bytes, format) in [
        (ONNX, "ONNX"),
        (b"\x81\xa6params\x80", "Flax"),
        (b"\x78\x9c\x6b\x60\x9d\x1a\x01\x02\x03", "joblib"),
        (&holding("model/archive_format"), ".pt2"),
        (&holding("model.weights.h5"), ".keras"),
    ] {
        Folder::new().write("x", bytes).run("inspect x").is_refused(&[format]);
    }
    Folder::new().write("x/7/_CHECKPOINT_METADATA", "{}").run("inspect x").is_refused(&["Orbax"]);
}

#[test]
fn a_line_break_in_a_metadata_key_is_escaped() {
    let tensor = json!({"dtype": "U8", "shape": [1], "data_offsets": [0, 1]});
    let file = |text| with_header(json!({"__metadata__": {"a\nb": text}, "w": tensor}), &[0]);
    Folder::new().write("a", file("1")).write("b", file("2")).run("diff a b").notes("`a\\nb`");
}
