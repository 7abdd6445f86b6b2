//! Patterns that pick tensors by name.

/// A name in which `*` stands for any text, dots included. Nothing else is special.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        let Some((head, rest)) = self.0.split_once('*') else { return self.0 == name };
        let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
        between
            .and_then(|text| {
                middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))
            })
            .is_some()
    }

    pub fn any(patterns: &[Pattern], name: &str) -> bool {
        patterns.iter().any(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_crosses_dots_and_nothing_overlaps() {
        let matches = |pattern: &str, name| Pattern(pattern.into()).matches(name);
        assert!(matches("model.*.running_*", "model.layer1.0.bn.running_mean"));
        assert!(matches("*", "") && matches("a**b", "ab"));
        assert!(
            !matches("ab*ba", "aba") && !matches("loss", "loss2") && !matches("*.b?as", "fc.bias")
        );
    }
}
