//! Which framework wrote a checkpoint.

use super::renaming::has_gluon_names;
use crate::checkpoint::contents::Contents;
use crate::state::Role;

/// "PyTorch" or "MXNet", as `Finding::framework` names them, if the checkpoint shows which.
pub fn framework(contents: &Contents) -> Option<&'static str> {
    let has_file = |endings: &[&str]| {
        let mut found = contents.files.iter().filter_map(|file| file.extension()?.to_str());
        found.any(|ending| endings.contains(&ending))
    };
    let is_torch = contents.format.to_lowercase().starts_with("torch")
        || contents.metadata.get("format").is_some_and(|format| format == "pt")
        || contents.leaves.keys().any(|name| name.role() == Role::BatchCount);
    if is_torch {
        Some("PyTorch")
    } else if contents.format == "MXNet"
        || has_file(&["params"])
        || has_gluon_names(&contents.leaves)
    {
        Some("MXNet")
    } else {
        // MXNet writes none of these.
        (contents.is_from_safetensors || has_file(&["pt", "pth", "ckpt", "bin", "distcp"]))
            .then_some("PyTorch")
    }
}
