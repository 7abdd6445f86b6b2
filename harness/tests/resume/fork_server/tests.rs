//! The stand-in must act like the real interpreter, or the cases that use it prove nothing.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use libtest_mimic::Trial;

use super::{ENVIRONMENT, stand_in};
use crate::{all_text, with_python};

pub fn trials() -> Vec<Trial> {
    type Test = (&'static str, fn(&OsStr, &Path));
    let tests: [Test; 5] = [
        ("starts a program as Python does", starts_alike),
        ("ends a program as Python does", ends_alike),
        ("seeds the generators again for each run", new_seeds),
        ("passes signals on, and leaves no process", signals),
        ("leaves other settings to the real interpreter", falls_back),
    ];
    let trial = |(name, test): Test| {
        with_python(format!("the fork server {name}"), move |python| {
            test(python, tempfile::tempdir().unwrap().path());
        })
    };
    tests.into_iter().map(trial).collect()
}

fn command(python: &OsStr, folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(python);
    command.args(arguments).current_dir(folder).envs(ENVIRONMENT).env_remove("PYTHONHASHSEED");
    command
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", all_text(&output));
    all_text(&output)
}

fn starts_alike(python: &OsStr, folder: &Path) {
    let code = "import os, sys
print(__name__, globals().get('__file__'), sys.argv, sys.path, os.getcwd(), sys.stdin.read())
print(os.environ['WORD'], sys.stdout.write_through, file=sys.stderr)";
    fs::write(folder.join("show.py"), code).unwrap();
    fs::create_dir(folder.join("site")).unwrap();
    fs::write(folder.join("site/sitecustomize.py"), "print('customized')").unwrap();
    for arguments in [&["show.py", "a b"][..], &["-u", "-m", "show", "-c"], &["-c", code, ""]] {
        let [real, forked] = [python, stand_in(python)].map(|python| {
            printed(
                command(python, folder, arguments)
                    .envs([("PYTHONPATH", "site"), ("WORD", "é"), ("PYTHONUNBUFFERED", "")])
                    .stdin(fs::File::open(folder.join("show.py")).unwrap()),
            )
        });
        assert!(real.starts_with("customized"));
        assert_eq!(forked, real);
    }
}

fn ends_alike(python: &OsStr, folder: &Path) {
    for code in [
        "import atexit; atexit.register(print, 'at exit')",
        "import threading; threading.Timer(0.1, print, ['late']).start()",
        "unclosed = open(1, 'w', closefd=False); unclosed.write('buffered')",
        "print('before'); raise SystemExit(7)",
        "raise KeyError",
        "raise KeyboardInterrupt",
        "import os; os.kill(os.getpid(), 9)",
    ] {
        let [real, forked] = [python, stand_in(python)].map(|python| {
            let output = command(python, folder, &["-c", code]).output().unwrap();
            (output.status, String::from_utf8(output.stdout).unwrap())
        });
        assert_eq!(forked, real, "{code}");
    }
}

fn new_seeds(python: &OsStr, folder: &Path) {
    let code = "import random, numpy, torch
print(random.random(), numpy.random.rand(), torch.rand(1, dtype=float).item())";
    let [first, second] =
        [(); 2].map(|()| printed(&mut command(stand_in(python), folder, &["-c", code])));
    let differs = first.split(' ').zip(second.split(' ')).map(|(a, b)| a != b);
    assert_eq!(differs.collect::<Vec<_>>(), [true; 3]);
}

fn signals(python: &OsStr, folder: &Path) {
    let code = "import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(5))
if os.fork(): print('started', flush=True)
time.sleep(60)
print('survived')";
    let start = || -> Child {
        let mut command = command(stand_in(python), folder, &["-c", code]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        child
    };
    for (signal, status) in [("TERM", Some(5)), ("KILL", None)] {
        let mut child = start();
        printed(Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]));
        assert_eq!(child.wait().unwrap().code(), status);
        // The pipe closes only when the program and its fork have both ended.
        let mut rest = String::new();
        child.stdout.unwrap().read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "");
    }
}

fn falls_back(python: &OsStr, folder: &Path) {
    let code = "import sys; print('torch' in sys.modules, end='')";
    let plain = || command(stand_in(python), folder, &["-c", code]);
    assert_eq!(printed(&mut plain()), "True");
    assert_eq!(printed(plain().env("PYTHONHASHSEED", "1")), "False");
    assert_eq!(printed(plain().env("OMP_NUM_THREADS", "2")), "False");
    assert_eq!(printed(&mut command(stand_in(python), folder, &["-O", "-c", code])), "False");

    // torchrun starts its workers in this way.
    let nested =
        format!("import subprocess, sys; subprocess.run([sys.executable, '-c', {code:?}])");
    assert_eq!(printed(&mut command(stand_in(python), folder, &["-c", &nested])), "True");
}
