//! What a file is, when it is not a checkpoint that can be read.

const OTHERS: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself: run `git lfs pull`"),
    (b"/annex/objects/", "a git-annex pointer, not the file itself: run `git annex get`"),
    (b"\x1f\x8b", "compressed with gzip: unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"),
    (b"\xfd7zXZ", "compressed with xz: unpack it first"),
    (b"BZh", "compressed with bzip2: unpack it first"),
    (b"\x89HDF", "an HDF5 file, which is not supported"),
    (b"GGUF", "a GGUF file, which is not supported"),
    (b"<", "an HTML or XML page, not a checkpoint: did a download fail?"),
];

/// Why a file that begins with `head` is refused.
pub fn reason(head: &[u8]) -> &'static str {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    if let Some((_, reason)) = OTHERS.iter().find(|(start, _)| text.starts_with(start)) {
        return reason;
    }
    if head.is_empty() {
        "the file is empty"
    } else if head.len() <= 8 {
        "cut short (truncated), or not a checkpoint: it ends before any header could"
    } else if head.iter().all(|&byte| byte == 0) {
        "it begins with zeros, as a file does that was allocated and never written"
    } else if head.get(257..262) == Some(b"ustar") {
        "a tar archive: unpack it first"
    } else {
        "not a checkpoint in a known format (torch.save, safetensors, NumPy, MXNet, pickle)"
    }
}
