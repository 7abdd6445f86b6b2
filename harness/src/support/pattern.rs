//! Patterns that pick tensors by name.

/// A name in which `*` stands for any text, dots included. Nothing else is special.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.visit(name, |_| {}).is_some()
    }

    /// The text that each `*` stands for, if the name matches. Earlier ones take as little as they can.
    pub fn captures<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        let mut texts = Vec::new();
        self.visit(name, |text| texts.push(text)).map(|()| texts)
    }

    fn visit<'a>(&self, name: &'a str, mut captured: impl FnMut(&'a str)) -> Option<()> {
        let Some((head, rest)) = self.0.split_once('*') else {
            return (self.0 == name).then_some(());
        };
        let mut pieces = rest.split('*');
        let mut text = name.strip_prefix(head)?.strip_suffix(pieces.next_back()?)?;
        for piece in pieces {
            let (before, after) = text.split_once(piece)?;
            captured(before);
            text = after;
        }
        captured(text);
        Some(())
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
