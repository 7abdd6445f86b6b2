//! `new`, `schema`, `completions` and the help.

use serde_json::Value;

use crate::support::*;

#[test]
fn the_starter_passes_and_replaces_nothing() {
    let folder = Folder::new();
    folder.run("new").ends(0, &["replicheck scenario starter.toml"]);
    folder.run("scenario starter.toml").passes();
    assert_eq!(folder.run("new -").text, folder.read("starter.toml"));
    folder.write("starter.toml", "mine");
    folder.run("new").ends(2, &["already exists"]);
    assert_eq!(folder.read("starter.toml"), "mine");
}

#[test]
fn a_bundled_scenario_comes_with_its_data_and_its_snapshot() {
    let folder = Folder::new();
    folder
        .run("new --from padded_evaluation tests/mine")
        .ends(0, &["tests/data/digits-test.safetensors"]);
    folder.run("scenario tests/mine.toml").passes();
    assert_eq!(
        folder.read("tests/snapshots/mine.snap"),
        std::fs::read_to_string(repository("snapshots/padded_evaluation.snap")).unwrap()
    );
    folder.run("new --from bn_rountrip").ends(2, &["did you mean `bn_roundtrip`"]);
}

/// The names of all the properties that a schema lists, at any depth.
fn properties(schema: &Value) -> Vec<String> {
    let own =
        schema["properties"].as_object().into_iter().flat_map(|listed| listed.keys().cloned());
    let inner = schema
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.as_object().into_iter().flat_map(|object| object.values()));
    own.chain(inner.flat_map(properties)).collect()
}

#[test]
fn the_schema_and_the_manual_list_the_same_keys() {
    let keys = properties(&serde_json::from_str(&Folder::new().run("schema").text).unwrap());
    for key in
        ["do", "type", "weight_norm", "match_optimizer", "resume_as", "t_max", "betas", "expect"]
    {
        assert!(keys.contains(&key.into()), "the schema lacks `{key}`");
    }
    let pages = ["docs/scenarios.md", "docs/script-scenarios.md"];
    let manual = pages.map(|page| std::fs::read_to_string(repository(page)).unwrap()).concat();
    for key in keys {
        assert!(
            ["`", "`[", "`[["].iter().any(|start| manual.contains(&format!("{start}{key}"))),
            "the manual lacks `{key}`"
        );
    }
}

#[test]
fn the_schema_takes_sound_scenarios_and_refuses_slips() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler
        .add_resource("urn:scenario", serde_json::from_str(&replicheck::runner::schema()).unwrap())
        .unwrap();
    let index = compiler.compile("urn:scenario", &mut schemas).unwrap();
    let judge = |text: &str| {
        schemas
            .validate(&toml::from_str(text).unwrap(), index)
            .map_err(|error| format!("{error:#}"))
    };
    let every_key = std::fs::read_to_string(repository(
        "harness/tests/scenario/released/format1/every_key.toml",
    ))
    .unwrap();
    let script = include_str!("released/script1/training.toml");
    for (old, new) in [("only", "olny"), ("steps = 4", "steps = '4'"), ("[matrix]", "[training]")] {
        assert!(judge(&script.replace(old, new)).is_err(), "{new}");
    }
    let sound = small(&["do = 'train', steps = 1"], "");
    for text in replicheck::runner::Bundled::all().map(|bundled| bundled.text()).chain([
        &*every_key,
        &sound,
        script,
    ]) {
        judge(text).unwrap();
    }
    for (old, new) in
        [("gpus", "gpu"), ("steps", "times"), ("out = 4", "out = 'four'"), ("lr =", "momentum =")]
    {
        assert!(judge(&sound.replace(old, new)).is_err(), "{new}");
    }
}

#[test]
fn completions_help_and_version() {
    let folder = Folder::new();
    folder.run("completions bash").ends(0, &["--no-snapshot"]);
    folder.run("--help").ends(0, &["Examples:", "Exit status:"]);
    folder.run("--version").ends(0, &[env!("CARGO_PKG_VERSION")]);
}
