//! `--only` and `--except`.

use crate::compare::Criteria;
use crate::support::pattern::Pattern;

/// A warning for each pattern that matches none of `names`. A misspelt one would go unnoticed.
pub fn unmatched<'a>(
    criteria: &Criteria,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for (option, patterns) in [("only", &criteria.only), ("except", &criteria.except)] {
        for pattern @ Pattern(text) in patterns {
            if !names.clone().any(|name| criteria.matches(std::slice::from_ref(pattern), name)) {
                warnings.push(format!("The `--{option}` pattern `{text}` matches nothing."));
            }
        }
    }
    warnings
}
