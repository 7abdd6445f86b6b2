//! The devices asked for.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The devices asked for. It parses from, and displays as, `auto`, `cpu`, `cuda` or `cuda:0,1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The processor for small steps, and else one or all of the GPUs that pass a quick self-check.
    #[default]
    Auto,
    /// The processor.
    Cpu,
    /// The GPUs with these numbers, or all of them if none is listed. It never falls back.
    Cuda(Vec<usize>),
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown =
            || Error::input(format!("`{text}` is not a device: use auto, cpu, cuda or cuda:0,1"));
        let listed = match text {
            "auto" => return Ok(Self::Auto),
            "cpu" => return Ok(Self::Cpu),
            "cuda" => return Ok(Self::Cuda(Vec::new())),
            _ => text.strip_prefix("cuda:").ok_or_else(unknown)?,
        };
        let mut ordinals = Vec::new();
        for number in listed.split(',') {
            let ordinal = number.trim().parse().map_err(|_| unknown())?;
            if ordinals.contains(&ordinal) {
                return Err(Error::input(format!("`{text}` lists GPU {ordinal} twice")));
            }
            ordinals.push(ordinal);
        }
        Ok(Self::Cuda(ordinals))
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(ordinals) if ordinals.is_empty() => formatter.write_str("cuda"),
            Self::Cuda(ordinals) => {
                let numbers: Vec<String> = ordinals.iter().map(usize::to_string).collect();
                write!(formatter, "cuda:{}", numbers.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_displays_as_it_was_written() {
        for text in ["auto", "cpu", "cuda", "cuda:3", "cuda:2,0,1"] {
            assert_eq!(text.parse::<DeviceChoice>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in
            ["", "gpu", "cuda:", "cuda:0,", "cuda:-1", "cuda:a", "cuda0", "cpu:0", "cuda:1,1"]
        {
            assert!(text.parse::<DeviceChoice>().is_err(), "{text}");
        }
    }
}
