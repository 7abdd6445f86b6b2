//! The commands that help to write scenarios and command lines: `new`, `schema` and `completions`.

use std::path::PathBuf;
use std::process::ExitCode;

use replicheck::report::printable;
use replicheck::runner::{self, Bundled, ScriptStarter};

use super::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a commented scenario to start from
    #[command(after_help = format!("Bundled scenarios:{}", Bundled::all().map(|bundled| format!("\n  {}", bundled.name())).collect::<String>()))]
    New {
        /// The new file, a folder for it, or - for standard output [default: NAME.toml]
        path: Option<PathBuf>,

        /// The bundled scenario to copy, with its data and its snapshot
        #[arg(long, value_name = "NAME", default_value = "starter")]
        from: String,

        /// Write a scenario that runs this training command, in the new file's folder
        #[arg(long, value_name = "COMMAND", conflicts_with = "from")]
        script: Option<String>,
    },
    /// Print the JSON Schema of scenario files, for an editor's completion
    #[command(
        after_help = "Example:\n  replicheck schema > scenario.schema.json\nThen begin a scenario with the line `#:schema scenario.schema.json`."
    )]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(replicheck completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// `program` describes the whole command line, for the completions.
    pub fn run(self, mut program: clap::Command) -> replicheck::Result<ExitCode> {
        let text = match self {
            Self::New { path, script: Some(command), .. } => {
                let starter = ScriptStarter::new(&command)?;
                match file(path, "training") {
                    Some(path) => starter.write(&path).map(|()| written(&[path], true))?,
                    None => starter.text().into(),
                }
            }
            Self::New { path, from, .. } => {
                let bundled = Bundled::named(&from)?;
                match file(path, bundled.name()) {
                    Some(path) => written(&bundled.write(path)?, bundled.has_script()),
                    None => bundled.text().into(),
                }
            }
            Self::Schema => runner::schema(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut program, "replicheck", &mut script);
                String::from_utf8_lossy(&script).into_owned()
            }
        };
        Ok(output::print(&text).unwrap_or(ExitCode::SUCCESS))
    }
}

/// The file that `path` means. `None` is standard output.
fn file(path: Option<PathBuf>, name: &str) -> Option<PathBuf> {
    let path = path.unwrap_or_default();
    match path.to_string_lossy() {
        text if text == "-" => None,
        text if text.is_empty() || text.ends_with(std::path::is_separator) || path.is_dir() => {
            Some(path.join(format!("{name}.toml")))
        }
        _ if path.extension().is_none() => Some(path.with_extension("toml")),
        _ => Some(path.clone()),
    }
}

/// The first of `paths` is the scenario.
fn written(paths: &[PathBuf], needs_snapshot: bool) -> String {
    let lines = paths.iter().map(|path| format!("wrote {}\n", path.display()));
    let scenario = paths[0].to_string_lossy();
    let command =
        format!("replicheck scenario {}", shlex::try_quote(&scenario).unwrap_or_default());
    let next = match needs_snapshot {
        true => format!("Run it, and write its snapshot, with: {command} --update\n"),
        false => format!("Run it with: {command}\n"),
    };
    printable(&lines.chain([next]).collect::<String>())
}
