//! Every format gives the tensors that its own loader gives.

use std::collections::BTreeMap;
use std::fs;

use safetensors::{Dtype, SafeTensors};

use crate::support::*;

/// Read by the `safetensors` crate, which shares no code with the program's reader or writer.
fn tensors(file: &[u8]) -> BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)> {
    let views = SafeTensors::deserialize(file).unwrap().tensors().into_iter();
    views
        .map(|(name, view)| (name, (view.dtype(), view.shape().into(), view.data().into())))
        .collect()
}

#[test]
fn convert_gives_the_bits_that_the_frameworks_read() {
    let (folder, expected) = (Folder::new(), fixture("../expected"));
    let files = names_in(&expected);
    assert!(files.len() > 30);
    for file in files {
        let name = file.strip_suffix(".safetensors").unwrap();
        folder.run(&format!("convert @{name} out.safetensors")).passes();
        let written = tensors(&fs::read(folder.path("out.safetensors")).unwrap());
        let wanted = tensors(&fs::read(expected.join(&file)).unwrap());
        assert!(!wanted.is_empty(), "{name}");
        for (key, tensor) in &wanted {
            assert_eq!(written.get(key), Some(tensor), "`{key}` of {name}");
        }
    }
}

#[test]
fn every_fixture_equals_its_conversion() {
    let folder = Folder::new();
    for name in names_in(&fixture("")).into_iter().filter(|name| name != "shards") {
        let written = folder.run(&format!("convert @{name} out.safetensors")).passes().json.clone();
        let leaves = written["tensors"].as_u64().unwrap() + written["values"].as_u64().unwrap();
        // These two leaves cannot pass: one has no data, and the other is not in the `state_dict()`.
        let (option, left_out) = match &*name {
            "unusual.pt" => (" --except meta", 1),
            "layers_with_table.pt" => (" --except table", 0),
            _ => ("", 0),
        };
        let outcome = folder.run(&format!("diff @{name} out.safetensors{option}"));
        outcome.is_equal_in(leaves as usize - left_out);
    }
}

#[test]
fn one_model_is_equal_in_every_format_whatever_the_file_is_called() {
    let folder = Folder::new();
    for name in ["module.pt", "module_legacy.pt", "zip64.pt", "weights.npz", "compiled.pt"] {
        folder.copy(name, "modèle_[1].npy");
        folder.run("diff @indexed modèle_[1].npy").is_equal_in(9);
    }
}

#[test]
fn every_pickle_protocol_gives_one_tree() {
    let leaves = run("inspect @protocol2.pkl").passes().column("tree", "name").len();
    for name in names_in(&fixture("")).iter().filter(|name| name.starts_with("protocol")) {
        run(&format!("diff @protocol2.pkl @{name}")).is_equal_in(leaves);
    }
}

#[test]
fn replicas_survive_conversion() {
    let folder = Folder::new();
    folder.write("r0", vectors(&[("w", &[1.0])])).write("r1", vectors(&[("w", &[2.0])]));
    folder.run("convert r? both.safetensors").passes();
    let written = tensors(&fs::read(folder.path("both.safetensors")).unwrap());
    assert_eq!(written["replica1/w"].2, 2_f32.to_le_bytes());
    folder.run("diff r? both.safetensors").is_equal_in(1);
}

#[test]
fn convert_never_writes_over_its_input() {
    let folder = Folder::new();
    folder.copy("indexed", "model").copy("weights.pt", "r0.pt").copy("weights.pt", "r1.pt");
    for line in [
        "convert model/a.safetensors model/a.safetensors",
        "convert model/a.safetensors model/../model/a.safetensors",
        "convert model model/a.safetensors",
        "convert model/model.safetensors.index.json model/a.safetensors",
        "convert r?.pt r1.pt",
    ] {
        folder.run(line).is_refused(&["never overwritten"]);
    }
    // What a shell makes of an unquoted pattern.
    folder.run("convert r0.pt r1.pt").is_refused(&["r1.pt", "exists"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("r1.pt", folder.path("link.safetensors")).unwrap();
        folder.run("convert r1.pt link.safetensors").is_refused(&["never overwritten"]);
    }
    assert_eq!(fs::read(folder.path("r1.pt")).unwrap(), bytes_of("weights.pt"));
    folder.run("diff model @weights.pt").is_equal_in(9);
}
