//! The command for the full check, from what a run without `--checkpoint` was seen to save.

use std::path::Path;

use super::Options;
use super::launch::Run;

/// A sentence with that command. `out` is the folder that `{out}` stood for.
pub fn how_to_resume(options: &Options, run: &Run, out: &str) -> Option<String> {
    let files = run.saves.last().into_iter().flat_map(|save| save.files());
    let Some(largest) = files.max_by_key(|file| file.size) else {
        let calls = run.recording.ranks.iter().flat_map(|rank| &rank.save_calls);
        let path = calls.filter_map(|call| call.path.as_ref()).next_back()?;
        return Some(format!(
            "The script saves {path}. For the full check, give it {{out}} as its output folder, and \
             name that file with --checkpoint '{{out}}/{}'.",
            with_stars(&Path::new(path).file_name()?.to_string_lossy())
        ));
    };
    // Several files in a folder are one checkpoint.
    let mut path = Path::new(&largest.path).strip_prefix(out).ok()?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    if let Some(folder) =
        folder.filter(|_| run.saves.last().is_some_and(|save| save.paths().count() > 1))
    {
        path = folder;
    }
    let checkpoint = format!("{{out}}/{}", with_stars(&path.to_string_lossy()));
    let start = [
        "replicheck",
        "check",
        "--checkpoint",
        &checkpoint,
        "--resume-args",
        "--resume {checkpoint}",
        "--",
    ];
    let command: Vec<_> = options.command.iter().map(|word| word.to_string_lossy()).collect();
    let words = shlex::try_join(start.into_iter().chain(command.iter().map(AsRef::as_ref))).ok()?;
    Some(format!(
        "For the full check, with the script's own option for resuming in place of --resume, run: {words}"
    ))
}

/// Each number becomes `*`, since it may be a step or a rank.
fn with_stars(name: &str) -> String {
    let mut characters: Vec<_> =
        name.chars().map(|one| if one.is_ascii_digit() { '*' } else { one }).collect();
    characters.dedup_by(|a, b| *a == '*' && *b == '*');
    characters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_become_stars() {
        assert_eq!(super::with_stars("epoch=10-step=200/last.pt"), "epoch=*-step=*/last.pt");
    }
}
