//! `explain`, and the page that is written from the same source.

use replicheck::diagnose::Cause;

use crate::support::Folder;

#[test]
fn the_page_of_causes_is_current() {
    let page = include_str!("../../../docs/causes.md").replace("\r\n", "\n");
    let rows: String =
        Cause::all().map(|cause| format!("| `{cause}` | {} |\n", cause.title())).collect();
    assert!(
        page.ends_with(&format!("|---|---|\n{rows}")),
        "docs/causes.md should end with:\n{rows}"
    );
    let whole = Folder::with(&[]).printed("explain --markdown");
    assert!(Cause::all().all(|cause| whole.contains(&format!("\n## {cause}\n"))));
}

#[test]
fn every_cause_is_listed_and_has_a_fix() {
    let list = Folder::with(&[]).printed("explain");
    for cause in Cause::all() {
        assert!(list.lines().any(|line| line.starts_with(&format!("{cause} "))), "{cause}");
        let page = replicheck::report::explain(Some(cause.id()), 80).unwrap();
        let page = anstream::adapter::strip_str(&page).to_string();
        assert!(page.contains("\nfix "), "{page}");
        assert!(page.lines().all(|line| line.chars().count() <= 80), "{page}");
    }
}

#[test]
fn a_misspelt_cause_gets_a_hint() {
    let output = Folder::with(&[]).run("explain one-replica-kpet", &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("did you mean `one-replica-kept`?"));
}
