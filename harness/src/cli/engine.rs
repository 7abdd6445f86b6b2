//! The flags that choose the engine.

use std::path::PathBuf;
use std::time::Duration;

use replicheck::devices::DeviceChoice;
use replicheck::runner::{Against, EngineOptions, Framework};

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct Engine {
    /// auto (the CPU, one GPU or all, by the size of a step), cpu, cuda, or as in cuda:0,1
    #[arg(long, default_value_t)]
    device: DeviceChoice,

    /// The engine that trains. On a framework, snapshots are neither read nor written
    #[arg(long, default_value = "native")]
    engine: Trainer,

    /// Run on this as well, and compare every step
    #[arg(long, value_name = "WHAT")]
    against: Option<Reference>,

    /// The interpreter that has the framework [default: that of the wheel's environment, or python3]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,

    /// torchrun's own options, as in '--nnodes 2 --node-rank 0 --master-addr HOST'
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, value_parser = words)]
    torchrun: Option<Words>,

    /// How long a framework may take to start, or for one step [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Trainer {
    Native,
    Torch,
    Mxnet,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Reference {
    Cpu,
    Torch,
    Mxnet,
}

/// The alias makes clap read one value. It would treat a plain `Vec` as a flag that repeats.
type Words = Vec<String>;

fn words(text: &str) -> Result<Words, &'static str> {
    shlex::split(text).ok_or("a quote is not closed")
}

impl Engine {
    pub fn options(self) -> EngineOptions {
        let mut options = EngineOptions::default();
        options.device = self.device;
        options.framework = match self.engine {
            Trainer::Native => None,
            Trainer::Torch => Some(Framework::Torch),
            Trainer::Mxnet => Some(Framework::Mxnet),
        };
        options.against = self.against.map(|reference| match reference {
            Reference::Cpu => Against::Cpu,
            Reference::Torch => Against::Framework(Framework::Torch),
            Reference::Mxnet => Against::Framework(Framework::Mxnet),
        });
        options.python = self.python;
        options.torchrun = self.torchrun.unwrap_or_default();
        options.timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        options
    }
}
