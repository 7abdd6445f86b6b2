//! The files of a folder that are not checkpoints.

use super::gaps;
use super::listing::files_in;
use super::paths::stem_and_extension;
use crate::Result;
use crate::checkpoint::bytes::{Entry, unpacked_head};
use crate::checkpoint::contents::{Contents, UnreadFile};
use crate::checkpoint::formats::{json, refusal};

/// The binary files that are known to hold no weights: pictures, recordings, logs and compiled code.
const EXTENSIONS: [&str; 20] = [
    "png", "jpg", "jpeg", "gif", "webp", "bmp", "ico", "pdf", "mp3", "mp4", "wav", "flac", "webm",
    "pyc", "wandb", "log", "spm", "md", "txt", "csv",
];
/// Parts of the names of TensorBoard's logs, and of SentencePiece's models.
const NAMES: [&str; 5] = ["tfevents", "tokenizer.model", "spiece.", "sentencepiece", "spm.model"];

/// Reads the JSON files among `others`, if `with_json`, and lists the rest as unread.
pub fn add(
    contents: &mut Contents,
    folder: &Entry,
    others: &[Entry],
    with_json: bool,
) -> Result<()> {
    for other in others {
        let files = if with_json { files_in(other)? } else { vec![other.clone()] };
        for file in files {
            let relative = file.path.strip_prefix(&folder.path).unwrap_or(&file.path);
            let parts: Vec<_> = relative.iter().map(|part| part.to_string_lossy()).collect();
            let name = parts.join("/");
            let key = name.strip_suffix(".json").filter(|_| with_json);
            let read = |key: &str| json::read(&file.open()?, &key.replace('/', "."));
            match key.filter(|_| foreign_format(&file).is_none()).map(read).transpose()?.flatten() {
                Some(settings) => {
                    contents.add_settings("", settings);
                    contents.gaps.extend(gaps::described_by(&file));
                    contents.files.push(file.path);
                }
                None => contents.unread.push(UnreadFile { name, file }),
            }
        }
    }
    Ok(())
}

impl UnreadFile {
    /// What it is, unless it is known to hold no weights or training state.
    pub fn possible_state(&self) -> Option<&'static str> {
        let Ok(files) = files_in(&self.file) else { return Some("cannot be listed") };
        files.iter().find_map(possible_state)
    }
}

fn possible_state(file: &Entry) -> Option<&'static str> {
    let name = file.name().to_lowercase();
    if EXTENSIONS.contains(&stem_and_extension(&name).1)
        || NAMES.iter().any(|known| name.contains(known))
    {
        return None;
    }
    let Ok(head) = file.open().and_then(|file| unpacked_head(&file, 4096)) else {
        return Some("cannot be opened");
    };
    let is_control = |byte: &u8| matches!(byte, 0..8 | 14..27);
    let is_text = encoding_rs::Encoding::for_bom(&head).is_some() || !head.iter().any(is_control);
    foreign_format(file).or((!is_text).then_some("not a checkpoint in a known format"))
}

fn foreign_format(file: &Entry) -> Option<&'static str> {
    let head = file.open().and_then(|file| file.head(64)).unwrap_or_default();
    refusal::foreign_format(&file.path, &head)
}
