//! A damaged graph file gets an error that names the file and the cause.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::blocks::{BLOCKS, named};
use super::model::scenario;
use crate::promises::seeded;
use crate::support::Folder;

fn graph_file(folder: &Folder) -> Value {
    serde_json::from_str(&folder.read("model.json")).unwrap()
}

#[test]
fn each_kind_of_damage_is_named() {
    let folder = scenario(&named(&["batch_norm", "buffers"]), "{ do = 'train' }", "");
    let sound = graph_file(&folder);
    for (pointer, value, message) in [
        ("/format", json!(2), "format 2, which needs a newer replicheck"),
        ("/constants", json!("../other.safetensors"), "must be a file in the same folder"),
        ("/inputs/1/name", json!("x"), "two inputs are named `x`"),
        ("/inputs/0/shape", json!([4, 0]), "none of size 0"),
        ("/inputs/0/shape", json!([1 << 20, 1 << 20]), "past the limit"),
        ("/tensors/0/type", json!("i64"), "`first.weight` must have the type f32"),
        ("/tensors/1/name", json!("first.weight"), "is used twice"),
        ("/train/nodes/0/op", json!("fft"), "in `train`, node 0 (`fft` of first) is wrong"),
        ("/train/nodes/0/in/0", json!("%0"), "`%0` is no earlier node"),
        ("/train/nodes/0/in/1", json!("@lost"), "there is no tensor `lost`"),
        (
            "/train/nodes/0/shape",
            json!([4, 5]),
            "it gives the shape [4, 6], and its `shape` is [4, 5]",
        ),
        ("/train/nodes/0/with", json!({"dilation": 2}), "it takes no key `dilation`"),
        ("/train/nodes/1/with/counter", json!(null), "a `counter` for its cumulative average"),
        ("/eval/nodes/1/with/statistics", json!("batch"), "no running statistics in `eval`"),
        (
            "/train/nodes/2/in/0",
            json!("@batch_norm0.num_batches_tracked"),
            "nothing else may use it",
        ),
        ("/train/updates", json!({"first.weight": "@first.weight"}), "it needs a buffer"),
        ("/train/loss", json!("%0"), "`loss` must have one element"),
        ("/eval/output", json!("$ids"), "an `output` of the same shape"),
    ] {
        let mut damaged = sound.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        folder.write("model.json", damaged.to_string());
        folder.run("scenario a.toml").ends(2, &["model.json", message]);
    }
    folder.write("model.json", &sound.to_string()[..200]);
    folder.run("scenario a.toml").ends(2, &["model.json: this is not a valid graph file"]);
}

#[test]
fn how_the_file_was_saved_changes_nothing() {
    let folder = scenario(&named(&["attention"]), "{ do = 'train' }", "");
    folder.edit("a.toml", "snapshot = false", "");
    folder.run("scenario a.toml --update").passes();
    let text = format!("\u{feff}{:#}", graph_file(&folder)).replace('\n', "\r\n");
    folder.write("model.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let report = folder.report("a.toml");
    assert_eq!(report["passed"], true, "{report:#}");
    assert_eq!(report["scenarios"][0]["checks"][0]["notes"], json!([]));
}

fn pointers(value: &Value, here: String, found: &mut Vec<String>) {
    match value {
        Value::Object(keys) => {
            keys.iter().for_each(|(key, value)| pointers(value, format!("{here}/{key}"), found))
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, value)| pointers(value, format!("{here}/{at}"), found))
        }
        _ => {}
    }
    found.push(here);
}

proptest! {
    #![proptest_config(seeded(300))]

    /// One value takes the place of another with the same key, so many of the files are still valid.
    #[test]
    fn a_changed_file_runs_or_is_refused(block in select(BLOCKS), [to, from] in any::<[Index; 2]>(), odd in 0..12_usize) {
        let folder = scenario(&[block], "{ do = 'train' }, { do = 'eval' }", "gpus = 3");
        let (mut file, mut all) = (graph_file(&folder), Vec::new());
        pointers(&file["train"], "/train".into(), &mut all);
        let to = to.get(&all);
        let form = |pointer: &str| pointer.replace(char::is_numeric, "");
        let alike: Vec<_> = all.iter().filter(|pointer| form(pointer) == form(to)).collect();
        let odd = [json!(0), json!(u64::MAX), json!(null), json!([])].get(odd).cloned();
        *file.pointer_mut(to).unwrap() = odd.unwrap_or_else(|| file.pointer(alike[from.index(alike.len())]).unwrap().clone());
        folder.write("model.json", file.to_string());
        let outcome = folder.run("scenario a.toml");
        prop_assert!(outcome.status == 0 || outcome.status == 2 && outcome.text.contains("a.toml"), "{}", outcome.text);
    }
}
