//! The user's command with its placeholders filled in.

use std::ffi::OsString;
use std::path::Component::ParentDir;
use std::path::Path;

use crate::script::Options;
use crate::{Error, Result};

const OUT: &str = "{out}";
const CHECKPOINT: &str = "{checkpoint}";
const RESUME: &str = "{resume}";

/// Refuses what would write outside the run's folder, or could not be run at all.
pub fn validate(options: &Options) -> Result<()> {
    options.validate_vary()?;
    (0..options.settings()).try_for_each(|setting| validate_run(&options.filled(setting)))
}

fn validate_run(options: &Options) -> Result<()> {
    let mentions = |text| options.command.iter().any(|word| word.to_string_lossy().contains(text));
    let inside = options.checkpoint.strip_prefix(OUT).filter(|rest| {
        rest.chars().next().is_none_or(std::path::is_separator)
            && Path::new(rest).components().all(|part| part != ParentDir)
    });
    let has_checkpoint = !options.checkpoint.is_empty();
    let problem = if options.command.iter().all(|word| word == RESUME) {
        "there is no command to run: give it after `--`".into()
    } else if !has_checkpoint && !options.resume_args.is_empty() {
        "--resume-args needs --checkpoint, which says what a save writes".into()
    } else if has_checkpoint && inside.is_none() {
        format!(
            "the checkpoint `{}` is not under {OUT}, the folder made for each run: write, say, '{OUT}/last.pt'",
            options.checkpoint
        )
    } else if has_checkpoint && !mentions(OUT) {
        format!(
            "the command does not mention {OUT}, so its runs would overwrite your own checkpoints. Pass it as the \
             output folder, or run the script from there: sh -c 'cd {OUT} && python /path/to/train.py {RESUME}'"
        )
    } else if mentions(CHECKPOINT) {
        format!("{CHECKPOINT} belongs in the arguments for resuming: a fresh run has none")
    } else {
        return Ok(());
    };
    Err(Error::input(problem))
}

/// The command's words for a run in `out`, which resumes if there is a `checkpoint`.
pub fn words(options: &Options, out: &str, checkpoint: Option<&str>) -> Vec<OsString> {
    let fill = |word: &String| Some(word.replace(OUT, out).replace(CHECKPOINT, checkpoint?));
    let extra: Vec<String> = options.resume_args.iter().filter_map(fill).collect();
    let quoted = shlex::try_join(extra.iter().map(String::as_str)).unwrap_or_default();
    let (mut words, mut placed) = (Vec::new(), false);
    for word in &options.command {
        match word.to_str() {
            Some(RESUME) => words.extend(extra.iter().map(OsString::from)),
            Some(text) => words.push(text.replace(OUT, out).replace(RESUME, &quoted).into()),
            None => words.push(word.clone()),
        }
        placed |= word.to_str().is_some_and(|text| text.contains(RESUME));
    }
    words.extend(extra.iter().filter(|_| !placed).map(OsString::from));
    words
}

/// The checkpoint's paths as a pattern that Python's `glob` and ours read in the same way.
pub fn pattern(checkpoint: &str, out: &str) -> String {
    let rest = checkpoint.strip_prefix(OUT).unwrap_or(checkpoint);
    let rest = rest.trim_end_matches(std::path::is_separator);
    let starred = ["{step}", "{epoch}", "{rank}"]
        .iter()
        .fold(rest.to_owned(), |text, placeholder| text.replace(placeholder, "*"));
    let mut pattern = glob::Pattern::escape(out);
    for (index, piece) in starred.split('*').enumerate() {
        if index > 0 && !pattern.ends_with('*') {
            pattern.push('*');
        }
        pattern += &glob::Pattern::escape(piece);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(command: &[&str], checkpoint: &str) -> Options {
        let resume_args = vec!["--from".into(), "{checkpoint}".into()];
        Options { resume_args, ..Options::new(command, checkpoint) }
    }

    #[test]
    fn resuming_arguments_go_at_the_end_or_in_their_place() {
        let filled = |command: &[&str], saved| words(&options(command, "{out}"), "/o", saved);
        assert_eq!(filled(&["t", "-o={out}"], None), ["t", "-o=/o"]);
        assert_eq!(filled(&["t", "{out}"], Some("a b")), ["t", "/o", "--from", "a b"]);
        assert_eq!(filled(&["t", "{resume}", "{out}"], None), ["t", "/o"]);
        assert_eq!(filled(&["t", "{resume}", "x"], Some("c")), ["t", "--from", "c", "x"]);
        assert_eq!(filled(&["sh", "t {resume}; u"], Some("a b")), ["sh", "t --from 'a b'; u"]);
    }

    #[test]
    fn only_stars_and_placeholders_are_special_in_a_checkpoint() {
        assert_eq!(pattern("{out}/e[1]-{epoch}{step}.*/", "/t*"), "/t[*]/e[[]1[]]-*.*");
    }

    #[test]
    fn nothing_may_be_written_outside_the_run() {
        let refusal = |command: &[&str], checkpoint| validate(&options(command, checkpoint)).err();
        assert!(refusal(&["t", "{out}"], "{out}/last.pt").is_none());
        for outside in ["last.pt", "{out}/../last.pt", "{out}.pt"] {
            assert!(refusal(&["t", "{out}"], outside).unwrap().to_string().contains("not under"));
        }
        assert!(refusal(&["t"], "{out}").unwrap().to_string().contains("does not mention"));
        assert!(refusal(&[], "{out}").unwrap().to_string().contains("no command"));
    }
}
