//! `replicheck import`, with the PyTorch that `TORCH_PYTHON` names.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use libtest_mimic::{Arguments, Completion, Trial};
use serde_json::Value;
use tempfile::tempdir;

/// The groups of `operators.py`. Together they take minutes, so only the nightly run has them all.
const QUICK_GROUPS: [&str; 1] = ["convolutions"];
const SLOW_GROUPS: [&str; 10] = [
    "pooling",
    "norms",
    "activations",
    "arithmetic",
    "reductions",
    "indexing",
    "attention",
    "recurrent",
    "losses",
    "draws",
];

fn main() {
    let mut trials = vec![
        Trial::test("other files are never replaced", || {
            other_files_are_never_replaced();
            Ok(())
        }),
        with_python("a classifier resumes, and can be imported again", classifier),
        with_python("a model with its own loss resumes", language_model),
        with_python("rounding refuses no deep model", |python| {
            imported(python, "models.py:deep", tempdir().unwrap().path());
        }),
        with_python("a refusal is bad input, and writes nothing", |python| {
            refused(python, "mixup", &["operator: aten.flip", "module: 1", "models.py:"]);
        }),
        with_python("the check finds what tracing does not", |python| {
            refused(python, "behind_autograd", &["traced graph", "the gradient of `1.linear"]);
            refused(python, "large_integers", &["the engine and the module differ in the output"]);
            refused(python, "branch_on_one", &["differ in the output", "with 1 sample"]);
        }),
        with_python("test_importer.py", |python| {
            let mut command = Command::new(python);
            command.arg("-B").arg(beside("test_importer.py"));
            ended(command.env("PYTHONPATH", beside("../../python")).output().unwrap(), 0);
        }),
    ];
    trials.extend(QUICK_GROUPS.into_iter().chain(SLOW_GROUPS).map(|group| {
        let test = move |python: &str| {
            let folder = tempdir().unwrap();
            imported(python, &format!("operators.py:{group}"), folder.path());
            resumes(folder.path());
        };
        with_python(&format!("operators: {group}"), test)
            .with_ignored_flag(SLOW_GROUPS.contains(&group))
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn with_python(name: &str, test: impl FnOnce(&str) + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || {
        let Some(python) = env::var("TORCH_PYTHON").ok().filter(|path| !path.is_empty()) else {
            return Ok(Completion::ignored_with("TORCH_PYTHON is not set"));
        };
        test(&python);
        Ok(Completion::Completed)
    })
}

fn beside(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import").join(path)
}

fn replicheck() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_replicheck"));
    command.env("PYTHONDONTWRITEBYTECODE", "1").env("OMP_NUM_THREADS", "1");
    command
}

fn import(python: &str, entry: &str, folder: &Path) -> Output {
    let mut command = replicheck();
    command.args(["import", "--json", "--python", python]).arg(beside(entry));
    command.arg("--to").arg(folder).output().unwrap()
}

/// What it printed, if that is JSON.
#[track_caller]
fn ended(output: Output, status: i32) -> Value {
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert_eq!(output.status.code(), Some(status), "{out}{errors}");
    serde_json::from_str(&out).unwrap_or_default()
}

#[track_caller]
fn imported(python: &str, entry: &str, folder: &Path) -> Value {
    ended(import(python, entry, folder), 0)
}

#[track_caller]
fn resumes(folder: &Path) {
    ended(replicheck().arg("scenario").arg(folder.join("scenario.toml")).output().unwrap(), 0);
}

#[track_caller]
fn assert_says(report: &Value, words: &[&str]) {
    let message = report["error"]["message"].as_str().unwrap();
    words.iter().for_each(|word| assert!(message.contains(word), "no `{word}` in {message}"));
}

fn refused(python: &str, model: &str, words: &[&str]) {
    let folder = tempdir().unwrap();
    assert_says(&ended(import(python, &format!("models.py:{model}"), folder.path()), 2), words);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

fn other_files_are_never_replaced() {
    for name in ["model.json", "weights.safetensors", "constants.safetensors", "scenario.toml"] {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join(name), "mine").unwrap();
        let report = ended(import("no-such-python", "models.py:deep", folder.path()), 2);
        assert_says(&report, &[name, "not overwritten"]);
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "mine");
    }
    let report = ended(import("no-such-python", "models.py:deep", tempdir().unwrap().path()), 3);
    assert_says(&report, &["pip install torch"]);
}

fn classifier(python: &str) {
    let folder = tempdir().unwrap();
    let (folder, scenario) = (folder.path(), folder.path().join("scenario.toml"));
    let report = imported(python, "models.py:classifier", folder);
    assert_eq!(report["files"].as_array().unwrap().len(), 5);
    assert!(fs::read_to_string(&scenario).unwrap().contains("loss = \"cross_entropy\""));
    resumes(folder);

    let edited = fs::read_to_string(&scenario).unwrap().replace("steps = 2", "steps = 3");
    fs::write(&scenario, &edited).unwrap();
    let graph = fs::read(folder.join("model.json")).unwrap();
    let report = imported(python, "models.py:classifier", folder);
    assert!(report["warnings"][0].as_str().unwrap().ends_with("was edited, and is kept"));
    assert_eq!(fs::read_to_string(&scenario).unwrap(), edited);
    assert_eq!(fs::read(folder.join("model.json")).unwrap(), graph);
}

fn language_model(python: &str) {
    let folder = tempdir().unwrap();
    imported(python, "models.py:language_model", folder.path());
    let graph: Value =
        serde_json::from_slice(&fs::read(folder.path().join("model.json")).unwrap()).unwrap();
    assert_eq!(graph["tensors"][0]["aliases"][0], "head.weight");
    resumes(folder.path());
}
