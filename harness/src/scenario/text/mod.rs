//! A scenario's text: its encoding, its TOML, and the places in it that messages point at.

mod reader;
mod source;

pub use reader::read;
pub use source::ScenarioText;
