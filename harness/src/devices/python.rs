//! The interpreter that is used when none is given.

use std::path::{Path, PathBuf};
use std::{env, fs};

const ON_PATH: &str = if cfg!(windows) { "python" } else { "python3" };

/// That of the environment into which the wheel was installed, or else the one on `PATH`.
pub(crate) fn default_python() -> PathBuf {
    env::current_exe().ok().and_then(|program| of_environment(&program)).unwrap_or(ON_PATH.into())
}

/// The Python package must be there too: `cargo install` may put the program beside any interpreter.
fn of_environment(program: &Path) -> Option<PathBuf> {
    // macOS gives the path of a link, such as pipx makes.
    let program = if cfg!(unix) { fs::canonicalize(program).ok()? } else { program.into() };
    let scripts = program.parent()?;
    let prefix = scripts.parent()?;
    let by_version = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let mut libraries = by_version.map(|entry| entry.path()).chain([prefix.join("Lib")]);
    libraries.find(|library| library.join("site-packages/replicheck").is_dir())?;
    let places = [scripts.join("python3"), scripts.join("python.exe"), prefix.join("python.exe")];
    places.into_iter().find(|python| python.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_is_taken_only_from_an_environment_that_has_the_package() {
        for [program, python, library] in [
            ["bin/replicheck", "bin/python3", "lib/python3.12"],
            ["Scripts/replicheck.exe", "Scripts/python.exe", "Lib"],
            ["Scripts/replicheck.exe", "python.exe", "Lib"],
        ] {
            let folder = tempfile::tempdir().unwrap();
            let [program, python] = [program, python].map(|name| folder.path().join(name));
            fs::create_dir(program.parent().unwrap()).unwrap();
            [&program, &python].iter().for_each(|file| fs::write(file, "").unwrap());
            assert_eq!(of_environment(&program), None);

            let package = folder.path().join(library).join("site-packages/replicheck");
            fs::create_dir_all(package).unwrap();
            let found = of_environment(&program).unwrap();
            assert_eq!(found.canonicalize().unwrap(), python.canonicalize().unwrap());
        }
    }
}
