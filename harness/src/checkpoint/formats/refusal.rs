//! What a file or a folder is, when it is not a checkpoint that can be read.

use std::path::Path;

use crate::Error;
use crate::checkpoint::bytes::{Archive, Entry};

const ONNX: &str = "an ONNX model, which is not supported";
const FLAX: &str = "a Flax (MessagePack) checkpoint, which is not supported";
const JOBLIB: &str = "a joblib file, which is not supported";
const KERAS: &str = "a Keras model (.keras), which is not supported";
const EXPORTED: &str = "a torch.export archive (.pt2), which is not supported";
const ORBAX: &str = "an Orbax checkpoint, which is not supported";
const HDF5: &str = "an HDF5 file, which is not supported";
const TENSORFLOW: &str = "a TensorFlow model, which is not supported";
const NO_CHECKPOINT: &str = "holds no checkpoint";

const SIGNATURES: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself: run `git lfs pull`"),
    (b"/annex/objects/", "a git-annex pointer, not the file itself: run `git annex get`"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"),
    (b"\xfd7zXZ", "compressed with xz: unpack it first"),
    (b"BZh", "compressed with bzip2: unpack it first"),
    (b"\x89HDF", HDF5),
    (b"GGUF", "a GGUF file, which is not supported"),
];
/// For formats that have no signature, and for files that have lost theirs.
const ENDINGS: &[(&str, &str)] = &[
    (".onnx", ONNX),
    (".onnx_data", ONNX),
    (".onnx.data", ONNX),
    (".msgpack", FLAX),
    (".joblib", JOBLIB),
    (".keras", KERAS),
    (".pt2", EXPORTED),
    (".ocdbt", ORBAX),
    (".h5", HDF5),
    (".pb", TENSORFLOW),
    (".tflite", TENSORFLOW),
];
/// Files by which an archive or a folder is known.
const MARKERS: &[(&str, &str)] = &[
    ("archive_format", EXPORTED),
    ("serialized_exported_program.json", EXPORTED),
    ("model.weights.h5", KERAS),
    ("_CHECKPOINT_METADATA", ORBAX),
    ("_METADATA", ORBAX),
    ("manifest.ocdbt", ORBAX),
];

/// What a file is, if it is known to hold weights, or to stand for them, in a form that is not read.
pub fn foreign_format(path: &Path, head: &[u8]) -> Option<&'static str> {
    let (text, name) = (text_of(head), path.to_string_lossy());
    let signed = SIGNATURES.iter().find(|(start, _)| text.starts_with(start));
    let named = ENDINGS.iter().find(|(ending, _)| name.ends_with(ending));
    signed.map(|found| found.1).or(named.map(|found| found.1)).or(match head {
        // The version of the format, and then the producer's name or the graph.
        [0x08, 1..=20, 0x12 | 0x3a, ..] => Some(ONNX),
        // A table whose first key is a short string.
        [0x81..=0x8f, 0xa1..=0xbf, b'0'..=b'z', ..] => Some(FLAX),
        // zlib, which is what joblib compresses with by default.
        [0x78, 0x01 | 0x9c | 0xda, ..] | [0x78, 0x5e, 0x6b, ..] => Some(JOBLIB),
        _ => None,
    })
}

/// Why a file that begins with `head` is refused.
pub fn reason(path: &Path, head: &[u8]) -> &'static str {
    if head.is_empty() {
        "the file is empty"
    } else if text_of(head).starts_with(b"<") {
        "an HTML or XML page, not a checkpoint: did a download fail?"
    } else if let Some(reason) = foreign_format(path, head) {
        reason
    } else if head.len() <= 8 {
        "cut short (truncated), or not a checkpoint: it ends before any header could"
    } else if head.iter().all(|&byte| byte == 0) {
        "it begins with zeros, as a file does that was allocated and never written"
    } else {
        "not a checkpoint in a known format (torch.save, safetensors, NumPy, MXNet, pickle)"
    }
}

/// What a zip archive is, if it is a format of its own that is not read.
pub fn of_zip(archive: &Archive) -> Option<&'static str> {
    let mut outer = archive.members.keys().filter(|name| name.matches('/').count() <= 1);
    let reason = outer.find_map(|name| marked_by(name.rsplit('/').next()?));
    reason.filter(|&reason| reason != ORBAX)
}

/// Why a folder in which no checkpoint was found is refused.
pub fn of_folder(folder: &Entry) -> String {
    let entries = folder.entries().unwrap_or_default();
    let inner = entries.iter().flat_map(|entry| entry.entries().unwrap_or_default());
    let found = entries.iter().cloned().chain(inner).find_map(|entry| {
        let reason = marked_by(&entry.name()).or_else(|| foreign_format(&entry.path, &[]))?;
        Some(format!(" that can be read: `{}` belongs to {reason}", entry.name()))
    });
    format!("it {NO_CHECKPOINT}{}", found.unwrap_or_default())
}

/// Whether a file was refused for what it is, and not for damage.
pub fn is_unsupported(error: &Error) -> bool {
    let message = error.to_string();
    message.contains("is not supported") || message.contains(NO_CHECKPOINT)
}

fn marked_by(name: &str) -> Option<&'static str> {
    MARKERS.iter().find(|(marker, _)| *marker == name).map(|found| found.1)
}

fn text_of(head: &[u8]) -> &[u8] {
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start()
}
