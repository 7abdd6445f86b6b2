//! The files that a checkpoint argument names.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// What a pattern matches, in numeric order. A path that exists is never taken as a pattern.
pub fn matches(argument: &Path) -> Result<Option<Vec<PathBuf>>> {
    let pattern = argument.to_str().filter(|text| text.contains(['*', '?', '[']));
    let Some(pattern) = pattern.filter(|_| argument.symlink_metadata().is_err()) else {
        return Ok(None);
    };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let matches = glob::glob_with(&escape_folders(pattern), options).map_err(|error| {
        Error::file(argument, format!("no such file, and not a pattern: {}", error.msg))
    })?;
    let mut paths = matches
        .collect::<std::result::Result<Vec<_>, _>>()
        .map_err(|error| Error::file(error.path(), format!("cannot be read: {}", error.error())))?;
    if paths.is_empty() {
        return Err(Error::file(argument, "no such file, and no file matches it as a pattern"));
    }
    paths.sort_by(|a, b| numeric_order(&a.to_string_lossy(), &b.to_string_lossy()));
    Ok(Some(paths))
}

/// Makes the leading folders literal as far as they exist, for a run's folder named `[lr=0.1]`.
fn escape_folders(pattern: &str) -> String {
    let folders = Path::new(pattern).ancestors().filter(|folder| folder.is_dir());
    let literal = folders.filter_map(Path::to_str).find(|folder| pattern.starts_with(folder));
    let (literal, rest) = pattern.split_at(literal.map_or(0, str::len));
    glob::Pattern::escape(literal) + rest
}

/// Text order, but with each run of digits taken as a number: `rank2` comes before `rank10`.
pub fn numeric_order(a: &str, b: &str) -> Ordering {
    fn pieces(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|piece| {
            let digits = &piece[piece.iter().take_while(|&&byte| byte == b'0').count()..];
            (if piece[0].is_ascii_digit() { b'0' } else { piece[0] }, digits.len(), digits)
        })
    }
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_come_in_numeric_order_and_real_names_are_literal() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("[lr=0.1]");
        std::fs::create_dir(&folder).unwrap();
        let paths = ["r0.pt", "r2.pt", "r03.pt", "r10.pt", "s[0].pt"].map(|name| folder.join(name));
        paths.iter().for_each(|path| std::fs::write(path, "").unwrap());
        assert_eq!(matches(&folder.join("r*.pt")).unwrap().unwrap(), paths[..4]);
        assert_eq!(matches(&paths[4]).unwrap(), None);
        assert!(matches(&folder.join("t*")).unwrap_err().to_string().contains("no file matches"));
    }
}
