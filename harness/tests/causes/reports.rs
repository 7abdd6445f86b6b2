//! The terminal, JUnit, HTML and Markdown forms of a report.

use serde_json::json;

use crate::support::{Folder, checkpoint, scenario};

/// Markup, a colour code, a bell, a line break and a mark that reverses text.
const HOSTILE: &str = "<script>alert(1)</script>]]>&\"\u{1b}[31m\u{7}\nPASS\u{202e}";

fn lost_optimizer() -> Folder {
    let entries = [
        "train original steps = 3",
        "save original to = 'file'",
        "load restored from = 'file', omit = ['optimizer.*']",
        "train original steps = 3",
        "train restored steps = 3",
        "compare restored with = 'replicas', only = ['*.weight']",
        "compare restored with = 'original'",
    ];
    Folder::with(&[("lost.toml", scenario("gpus = 2", "", &entries).as_bytes())])
}

#[test]
fn a_failed_scenario_reads_as_it_did() {
    let text = lost_optimizer().printed("scenario lost.toml --device cpu");
    // What follows names this machine's vector instructions.
    insta::assert_snapshot!(text.split_once(" (native on cpu").unwrap().0);
}

#[test]
fn a_thousand_tensors_fit_on_one_screen() {
    let kinds =
        ["model.{}.weight", "model.{}.running_mean", "optimizer.{}.exp_avg", "ema.{}.weight"];
    let file =
        |factor: f32| {
            checkpoint((0..1000).map(|at| {
                (kinds[at % 4].replace("{}", &at.to_string()), [factor * at as f32, factor])
            }))
        };
    let folder = Folder::with(&[("a", &file(1.0)), ("b", &file(1.7))]);
    let text = folder.printed("diff a b");
    assert!(
        text.starts_with("different: a with b (1,000 of 1,000 tensors differ)\n\n  cause "),
        "{text}"
    );
    assert!(text.lines().count() <= 24 && text.lines().all(|line| line.len() <= 100), "{text}");
    for group in ["parameters (250)", "statistics (250)", "optimizer (250)", "the rest (250)"] {
        assert!(text.contains(group), "{text}");
    }
    assert_eq!(folder.printed("diff a b -v").matches(" values, by up to ").count() + 1, 1000);
}

#[test]
fn names_that_end_alike_by_chance_are_no_prefix() {
    let file = |names: [&str; 4], value| checkpoint(names.map(|name| (name.into(), [value, 2.0])));
    let small = file(["0.weight", "0.bias", "1.weight", "1.bias"], 1.0);
    let large = file(["h.ln_1.weight", "h.ln_1.bias", "h.0.bias", "embed.weight"], 5.0);
    let text = Folder::with(&[("a", &small), ("b", &large)]).printed("diff a b");
    assert!(text.contains("missing-tensors") && !text.contains("key-prefix"), "{text}");
}

#[test]
fn colour_is_for_terminals_and_those_who_ask() {
    let file = checkpoint([("weight".into(), [1.0, 2.0])]);
    let folder = Folder::with(&[("a", &file)]);
    let coloured = |variables| folder.run("diff a a", variables).stdout.contains(&0x1b);
    assert!(!coloured(&[]));
    assert!(coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn text_from_files_stays_text() {
    let file = |value| checkpoint([(HOSTILE.into(), [value, 2.0])]);
    let description = format!("description = {}\n", json!(HOSTILE));
    let text =
        description + &scenario("", "", &["train a", "train b steps = 2", "compare a with = 'b'"]);
    let folder = Folder::with(&[("a", &file(1.0)), ("b", &file(5.0)), ("s.toml", text.as_bytes())]);
    for command in ["diff a b", "inspect a", "scenario s.toml"] {
        let output = folder
            .run(&format!("{command} -v --html page --junit xml"), &[("CLICOLOR_FORCE", "1")]);
        let (terminal, page, xml) =
            (String::from_utf8(output.stdout).unwrap(), folder.read("page"), folder.read("xml"));
        assert!(
            terminal.contains("<script>") && page.contains("&lt;script&gt;"),
            "{command}: {terminal}"
        );
        assert!(
            !terminal.contains("\u{1b}[31m\\u{7}") && !terminal.contains("\nPASS"),
            "{command}: {terminal}"
        );
        assert!(!page.contains("<script") && !page.contains('\u{1b}'), "{command}");
        for text in [&terminal, &page, &xml] {
            assert!(!text.contains(['\u{7}', '\u{202e}']), "{command}");
        }
        let document = roxmltree::Document::parse(&xml).unwrap();
        assert!(!document.descendants().any(|node| node.has_tag_name("script")));
    }
}

#[test]
fn junit_has_a_case_for_each_check() {
    let folder = lost_optimizer();
    assert_eq!(folder.run("scenario lost.toml --junit out/junit.xml", &[]).status.code(), Some(1));
    let xml = folder.read("out/junit.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let root = document.root_element();
    assert_eq!([root.attribute("tests"), root.attribute("failures")], [Some("2"), Some("1")]);
    let failure = root.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert_eq!(failure.attribute("type"), Some("optimizer-not-restored"));
    assert!(failure.text().unwrap().contains("optimizer.load_state_dict"));
}

#[test]
fn markdown_has_the_result_and_then_the_text() {
    let folder = lost_optimizer();
    assert_eq!(folder.run("scenario lost.toml --markdown out/r.md", &[]).status.code(), Some(1));
    let page = folder.read("out/r.md");
    let start = "<!-- replicheck report -->\n## replicheck: 1 scenario failed\n\n\
        - **failed**: `lost`, found `optimizer-not-restored`\n\n```text\nFAIL lost";
    assert!(page.starts_with(start) && page.contains("optimizer.load_state_dict"), "{page}");

    assert_eq!(folder.run("diff absent absent --markdown out/r.md", &[]).status.code(), Some(2));
    assert!(folder.read("out/r.md").contains("## replicheck: error\n\n\n```text\nerror: absent"));
}

#[test]
fn the_page_has_its_pictures_and_fetches_nothing() {
    let folder = lost_optimizer();
    folder.run("scenario lost.toml --html page.html", &[]);
    let page = folder.read("page.html");
    for wanted in [
        "training loss",
        "model.bn1.running_var[",
        "replica 1 of restored",
        "save, load",
        "class=\"map\"",
        "prefers-color-scheme",
    ] {
        assert!(page.contains(wanted), "{wanted}");
    }
    for unwanted in ["<script", "<link", "src=", "href=", "url(", "@import", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn a_report_that_cannot_be_written_costs_no_other() {
    let folder = Folder::with(&[("a", &checkpoint([("weight".into(), [1.0, 2.0])]))]);
    let output = folder.run("diff a a --html a/page.html --junit xml", &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output.stdout.starts_with(b"equal")
            && String::from_utf8_lossy(&output.stderr).contains("page.html")
    );
    assert!(folder.read("xml").contains("tests=\"1\""));
}

#[test]
fn an_error_replaces_the_reports_of_an_earlier_run() {
    let folder = Folder::with(&[("xml", b"<testsuites errors=\"0\"/>")]);
    assert_eq!(folder.run("diff absent absent --junit xml", &[]).status.code(), Some(2));
    assert!(folder.read("xml").contains("errors=\"1\""));
}
