//! Converted models: the proposed rules, and `--rename`.

use crate::support::*;

const RULE: &str = "--rename layer*.conv.*=stages.*.convolution.*";

/// Six layers, each with the values of the layer that `source` gives.
fn layers(name: fn(u8) -> String, source: fn(u8) -> f32) -> Vec<u8> {
    let tensors = (1..=6).flat_map(|layer| {
        [("weight", 0.1), ("bias", 0.2)]
            .map(|(key, value)| (format!("{}.{key}", name(layer)), [source(layer), value]))
    });
    let tensors: Vec<_> = tensors.collect();
    vectors(&Vec::from_iter(tensors.iter().map(|(name, values)| (&**name, &values[..]))))
}

fn converted(source: fn(u8) -> f32) -> Folder {
    let folder = Folder::new();
    folder.write("a", layers(|layer| format!("layer{layer}.conv"), f32::from));
    folder.write("b", layers(|layer| format!("stages.{layer}.convolution"), source));
    folder
}

fn proposed(outcome: &Outcome) -> String {
    let options = outcome.column("renames", "option");
    Vec::from_iter(options.iter().map(|option| option.as_str().unwrap().replace('\'', "")))
        .join(" ")
}

#[test]
fn a_conversion_is_renamed_and_equal_with_the_proposed_rule() {
    let folder = converted(f32::from);
    assert_eq!(proposed(folder.run("diff a b").lists("causes", &["renamed"])), RULE);
    folder.run("diff a b --allow renamed").passes();
    folder.run(&format!("diff a b {RULE}")).is_equal_in(12).lists("warnings", &[]);
    folder.run(&format!("diff b a {RULE}")).is_equal_in(12);
    folder.run(&format!("diff a b {RULE} --only stages.1.*")).is_equal_in(2).lists("warnings", &[]);
    folder
        .run("diff a b --rename layer*=stages.* --rename *.conv.*=*.convolution.*")
        .is_equal_in(12);
}

#[test]
fn the_proposed_rule_does_not_follow_a_swap() {
    let folder = converted(|layer| [1.0, 3.0, 2.0, 4.0, 5.0, 6.0][usize::from(layer) - 1]);
    assert_eq!(proposed(folder.run("diff a b").lists("causes", &["renamed"])), RULE);
    assert_eq!(folder.run("diff a b --allow renamed").json["passed"], false);
    folder.run(&format!("diff a b {RULE}")).lists("causes", &["permuted"]);
}

#[test]
fn a_changed_layer_shows_by_its_name() {
    let folder = converted(|layer| if layer == 5 { 5.5 } else { layer.into() });
    assert_eq!(folder.run("diff a b --allow renamed").json["passed"], false);
    folder.run(&format!("diff a b {RULE}")).differs_in(&["layer5.conv.weight", "layer5.conv.bias"]);
}

#[test]
fn numbers_that_change_get_a_rule_each_and_rules_can_shift_names() {
    let folder = converted(f32::from);
    folder.write("b", layers(|layer| format!("stages.{}", layer - 1), f32::from));
    let rules = proposed(&folder.run("diff a b"));
    assert_eq!(rules.matches("--rename").count(), 6, "{rules}");
    folder.run(&format!("diff a b {rules}")).is_equal_in(12);
    folder.write("b", layers(|layer| format!("layer{}.conv", layer + 1), f32::from));
    let rules = (1..=6).map(|layer| format!(" --rename layer{layer}.*=layer{}.*", layer + 1));
    folder.run(&format!("diff a b{}", String::from_iter(rules))).is_equal_in(12);
}

#[test]
fn other_values_under_other_names_are_missing() {
    converted(|layer| f32::from(layer) + 0.5).run("diff a b").lists("causes", &["missing-tensors"]);
}

#[test]
fn a_bad_rule_is_refused_and_an_unused_one_gets_a_warning() {
    let folder = converted(f32::from);
    folder.run("diff a b --rename layer*").is_refused(&["`layer*`", "OLD=NEW"]);
    folder.run("diff a b --rename layer*=stages").is_refused(&["same number of `*`"]);
    folder.run(&format!("diff a b {RULE} --by-content")).is_refused(&["no rename rule"]);
    folder
        .run(&format!("diff a b {RULE} --rename x=y"))
        .passes()
        .lists("warnings", &["The rename rule `x=y` pairs nothing."]);
}
