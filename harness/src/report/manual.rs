//! The causes as a manual: `explain`, and docs/causes.md.

use super::terminal;
use crate::finding::Cause;
use crate::{Error, Result};

/// A cause's meaning, signature and fix, for a terminal of `width` columns. With no `id`, a list of
/// all causes.
pub fn explain(id: Option<&str>, width: usize) -> Result<String> {
    let Some(id) = id else { return Ok(terminal::explanation(None, width)) };
    let wanted = id.trim().to_lowercase().replace(['_', ' '], "-");
    if let Some(cause) = Cause::from_id(&wanted) {
        return Ok(terminal::explanation(Some(cause), width));
    }
    let nearness = |cause: &Cause| match cause.id().contains(&wanted) {
        true => 1.0,
        false => strsim::normalized_damerau_levenshtein(cause.id(), &wanted),
    };
    let nearest = Cause::all().max_by(|a, b| nearness(a).total_cmp(&nearness(b)));
    let hint = nearest
        .filter(|cause| nearness(cause) > 0.5)
        .map(|cause| format!("; did you mean `{cause}`?"));
    let hint = hint.unwrap_or_else(|| "; `replicheck explain` lists them".into());
    Err(Error::input(format!("`{id}` is not a cause{hint}")))
}

/// Every cause, as Markdown.
pub fn causes_page() -> String {
    let mut page = String::from(include_str!("causes_preface.md"));
    page += "\n| Cause | What went wrong |\n|---|---|\n";
    page.extend(
        Cause::all().map(|cause| format!("| [`{cause}`](#{cause}) | {} |\n", cause.title())),
    );
    for cause in Cause::all() {
        page += &format!(
            "\n## {cause}\n\n{}\n\n- **Seen as:** {}\n",
            cause.meaning(),
            cause.signature()
        );
        for (framework, fix) in cause.fixes(None) {
            let framework = framework.map(|name| format!(" in {name}")).unwrap_or_default();
            page += &format!("- **Fix{framework}:** {fix}\n");
        }
    }
    page
}
