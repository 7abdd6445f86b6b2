//! The causes as a manual, for `explain`.

use super::terminal;
use crate::Result;
use crate::finding::Cause;

/// A cause's meaning, signature and fix, for a terminal of `width` columns. With no `id`, a list of
/// all causes.
pub fn explain(id: Option<&str>, width: usize) -> Result<String> {
    Ok(terminal::explanation(id.map(str::parse).transpose()?, width))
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
