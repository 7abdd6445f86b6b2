//! The commands that help to write scenarios and command lines: `new`, `schema` and `completions`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use replicheck::report::printable;
use replicheck::runner::{self, Bundled};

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
            Self::New { path, from } => {
                new(Bundled::named(&from)?, path.as_deref().unwrap_or(Path::new("")))?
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

fn new(bundled: Bundled, path: &Path) -> replicheck::Result<String> {
    let path = match path.to_string_lossy() {
        text if text == "-" => return Ok(bundled.text().into()),
        text if text.is_empty() || text.ends_with(std::path::is_separator) || path.is_dir() => {
            path.join(format!("{}.toml", bundled.name()))
        }
        _ if path.extension().is_none() => path.with_extension("toml"),
        _ => path.to_owned(),
    };
    let written: String = bundled
        .write(&path)?
        .iter()
        .map(|path| format!("wrote {}\n", printable(&path.to_string_lossy())))
        .collect();
    let word = path.to_string_lossy();
    Ok(format!(
        "{written}Run it with: replicheck scenario {}\n",
        printable(&shlex::try_quote(&word).unwrap_or_default())
    ))
}
