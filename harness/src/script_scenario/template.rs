//! From `[script]` and the values of its placeholders to the command that is run.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use toml::{Table, Value};

use super::command::Words;
use super::keys::Script;
use crate::devices::default_python;
use crate::scenario::ScenarioText;
use crate::script::vary::is_name;
use crate::script::{self, Options, Vary};
use crate::support::keys::{self, Checked, Problem, Within};
use crate::support::text::did_you_mean;

/// The placeholders that replicheck fills by itself.
pub const RESERVED: [&str; 5] = ["out", "resume", "checkpoint", "python", "seed"];
pub const KEYS: [&str; 7] =
    ["command", "checkpoint", "resume_args", "gpus", "steps", "timeout", "exact"];

/// What the machine adds to a scenario.
pub struct Host<'a> {
    pub python: Option<&'a Path>,
    pub shared: Option<&'a Path>,
}

/// `[script]`, before its placeholders are filled.
pub struct Template<'a> {
    keys: &'a Script,
    pub command: Words,
    checkpoint: Words,
    resume_args: Words,
    pub values: IndexMap<String, String>,
    folder: PathBuf,
    shared: Option<PathBuf>,
}

impl<'a> Template<'a> {
    pub fn new(keys: &'a Script, source: &ScenarioText, host: &Host) -> Checked<Self> {
        // The command runs in another folder than the one that --python is relative to.
        let python = host.python.map_or_else(default_python, Path::to_owned);
        let absolute = std::path::absolute(&python).ok().filter(|_| python.iter().count() > 1);
        let python = absolute.unwrap_or(python).display().to_string();
        let folder = source.path.parent().filter(|folder| *folder != Path::new(""));
        let mut template = Self {
            keys,
            command: Words::of_command(&keys.command).within("command")?,
            checkpoint: Words::one(keys.checkpoint.as_deref().unwrap_or_default()),
            resume_args: Words::split(keys.resume_args.as_deref().unwrap_or_default())
                .within("resume_args")?,
            values: [
                ("python".into(), python),
                ("gpus".into(), keys.gpus.unwrap_or(1).to_string()),
            ]
            .into(),
            folder: folder.unwrap_or(Path::new(".")).into(),
            shared: host.shared.map(Into::into),
        };
        if let Some(gpus) = keys.gpus {
            keys::require(gpus > 0, "gpus", "be 1 or more").and(template.require_use("gpus"))?;
        }
        if let Some(steps) = keys.steps {
            keys::require(steps > 0, "steps", "be 1 or more")?;
            template.values.insert("steps".into(), steps.to_string());
        }
        for (name, value) in &keys.values {
            let rule = "not be set here, since replicheck fills it. `seed` goes above [script]";
            keys::require(!RESERVED.contains(&name.as_str()), name, rule)?;
            template.require_use(name)?;
            template.values.insert(name.clone(), word(value).within(name)?);
        }
        Ok(template)
    }

    /// A value that reaches no word would make runs look different that are the same.
    pub fn require_use(&self, name: &str) -> Checked<()> {
        if [&self.command, &self.checkpoint, &self.resume_args].iter().any(|one| one.mentions(name))
        {
            return Ok(());
        }
        let hint = did_you_mean(name, KEYS.iter().filter(|key| **key != name));
        Err(Problem::at(name, format!("`{name}` is unused: the command has no {{{name}}}{hint}")))
    }

    pub fn vary(&self, table: &Table) -> Checked<Vec<Vary>> {
        let mut all: Vec<Vary> = Vec::new();
        for (name, values) in table {
            let is_free =
                is_name(name) && !["out", "resume", "checkpoint"].contains(&name.as_str());
            keys::require(is_free, name, "be the name of a placeholder of your own")?;
            self.require_use(name)?;
            let values = values.as_array().filter(|values| values.len() > 1);
            let rule = format!("`{name}` must be an array of two values or more, such as [1, 2]");
            let values = values.ok_or_else(|| Problem::at(name, rule))?;
            if let Some(first) = all.first() {
                let (other, count) = (&first.name, first.values.len());
                let rule = format!("have {count} values, as `{other}` has: they move together");
                keys::require(values.len() == count, name, rule)?;
            }
            let values = values.iter().map(word).collect::<Checked<Vec<_>>>().within(name)?;
            for value in &values {
                self.command.check(name, value).within(name)?;
            }
            all.push(Vary::new(name, values));
        }
        Ok(all)
    }

    pub fn options(&self, vary: Vec<Vary>) -> Checked<Options> {
        let fill = |words: &Words, later: &[&str]| words.filled(&self.values, later, &vary);
        let command = fill(&self.command, &["out", "resume"]).within("command")?;
        let checkpoint = fill(&self.checkpoint, &["out", "step", "epoch", "rank"]);
        let timeout = self.keys.timeout.map(|seconds| {
            let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
            time.ok_or_else(|| Problem::at("timeout", "`timeout` must be a positive number"))
        });
        let mut options = Options::new(command, checkpoint.within("checkpoint")?.concat());
        options.resume_args =
            fill(&self.resume_args, &["out", "checkpoint"]).within("resume_args")?;
        options.steps = self.keys.steps.and_then(NonZeroU64::new);
        options.timeout = timeout.transpose()?;
        options.exact = self.keys.exact;
        (options.folder, options.shared) = (Some(self.folder.clone()), self.shared.clone());
        options.vary = vary;
        let mut runs = (0..options.settings()).map(|setting| options.filled(setting));
        let checked =
            options.validate_vary().and_then(|()| runs.try_for_each(|own| script::validate(&own)));
        checked.map_err(|error| Problem::new(as_keys(&error.to_string())))?;
        Ok(options)
    }
}

fn word(value: &Value) -> Checked<String> {
    match value {
        Value::String(text) if !text.contains('\0') => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string()),
        _ => Err(Problem::new("the value of a placeholder is text, a number, true or false")),
    }
}

/// A message that names the flags of `check`, with the scenario's keys in their place. A command
/// at its end stays as it is.
pub fn as_keys(message: &str) -> String {
    let (text, command) =
        message.split_at(message.find("replicheck check").unwrap_or(message.len()));
    let flags = ["resume-args", "checkpoint", "steps", "only", "skip", "vary"];
    let with_key = |text: String, flag: &&str| {
        text.replace(&format!("--{flag}"), &format!("`{}`", flag.replace('-', "_")))
    };
    flags.iter().fold(text.into(), with_key) + command
}
