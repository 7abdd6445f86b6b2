//! Which training frameworks a Python interpreter can import.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rayon::prelude::*;
use serde_json::json;

use super::python::default_python;
use crate::Result;
use crate::report::Listing;
use crate::support::process::{Scratch, Tree};

const FRAMEWORKS: [&str; 2] = ["torch", "mxnet"];

/// A first import from a network file system can be this slow.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(120);

/// Writes the version, or why there is none, to a file: importing a framework prints much else.
const VERSION_SCRIPT: &str = "
import importlib, json, sys
name, path = sys.argv[1:]
del sys.path[:sys.path[:1].count('')]
try:
    answer = [str(importlib.import_module(name).__version__), None]
except Exception as error:
    absent = isinstance(error, ModuleNotFoundError) and error.name == name
    answer = [None, 'not installed' if absent else 'does not import: ' + str(error).split('\\n')[0]]
with open(path, 'w') as file:
    json.dump(answer, file)
";

/// The framework's version, or else what is wrong.
fn ask(python: &Path, framework: &str) -> Result<[Option<String>; 2]> {
    let scratch = Scratch::new()?;
    let (path, mut command) = (scratch.path().join("answer"), Command::new(python));
    command.args(["-c", VERSION_SCRIPT, framework]).arg(&path);
    let ending = Tree::spawn(command)?.wait(Some(IMPORT_TIMEOUT), || false);
    let answer = std::fs::read(path).ok().and_then(|answer| serde_json::from_slice(&answer).ok());
    Ok(answer.unwrap_or_else(|| [None, Some(format!("the interpreter {ending}"))]))
}

/// An interpreter that cannot be run is an error only if it was `given`.
pub(super) fn listing(given: Option<&Path>) -> Result<Listing> {
    let python = &given.map_or_else(default_python, Path::to_owned);
    let row = |framework: &str| {
        let [version, problem] = match ask(python, framework) {
            Err(error) if given.is_none() => [None, Some(error.to_string())],
            answer => answer?,
        };
        Ok(vec![json!(framework), json!(version), json!(python.to_string_lossy()), json!(problem)])
    };
    Ok(Listing {
        key: "frameworks",
        title: "Frameworks".into(),
        columns: vec!["name", "version", "python", "problem"],
        rows: FRAMEWORKS.into_par_iter().map(row).collect::<Result<_>>()?,
        brief: usize::MAX,
    })
}
