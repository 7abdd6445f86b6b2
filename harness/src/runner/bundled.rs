//! The scenarios built into the program, as starting points for a user's own.

use crate::support::text::did_you_mean;
use crate::{Error, Result};

/// Each file of the repository's `scenarios` and `examples` folders, by its path in there.
pub(super) const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// A scenario that comes with replicheck.
#[derive(Clone, Copy, Debug)]
pub struct Bundled {
    name: &'static str,
    text: &'static str,
}

impl Bundled {
    /// All of them, by name.
    pub fn all() -> impl Iterator<Item = Self> {
        FILES.iter().filter_map(|(path, bytes)| {
            Some(Self { name: path.strip_suffix(".toml")?, text: str::from_utf8(bytes).ok()? })
        })
    }

    /// The one of this name, with or without `.toml`.
    pub fn named(name: &str) -> Result<Self> {
        let name = name.trim_end_matches(".toml");
        Self::all().find(|bundled| bundled.name == name).ok_or_else(|| {
            let names: Vec<&str> = Self::all().map(Self::name).collect();
            Error::input(format!(
                "no bundled scenario is called `{name}`{}\nThere are: {}",
                did_you_mean(name, &names),
                names.join(", ")
            ))
        })
    }

    /// Its file's name, without `.toml`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether it runs a training script, and so needs PyTorch.
    pub fn has_script(self) -> bool {
        self.text.contains("\n[script]\n")
    }

    /// Its file's text.
    pub fn text(self) -> &'static str {
        self.text
    }
}
