//! Checks on several machines, imitated by two launchers on loopback that share a folder.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{all_text, fork_server, program, with_python};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

pub fn trials() -> Vec<Trial> {
    let plain = |name: &str, test: fn()| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    vec![
        plain("machines: a failure on another ends the run, and is quoted", failure_elsewhere),
        plain("machines: join runs no command that is stale or open to others", refusals),
        with_python("machines: two launchers find a fault", two_launchers),
    ]
}

/// `replicheck join` as the second machine.
struct Second(Child);

impl Second {
    fn start(own: &Path, shared: &Path) -> Self {
        let mut command = program("join", own);
        on_loopback(&mut command).arg(shared).env("PET_NODE_RANK", "1");
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Second {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn on_loopback(command: &mut Command) -> &mut Command {
    command.envs(fork_server::ENVIRONMENT).env("GLOO_SOCKET_IFNAME", fork_server::LOOPBACK)
}

/// `check` as the first machine, while a second one joins. It must leave the shared folder empty.
fn check(add_arguments: impl FnOnce(&mut Command)) -> Output {
    let [own, shared] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let _second = Second::start(own.path(), shared.path());
    let mut command = program("check", own.path());
    on_loopback(&mut command);
    add_arguments(command.args(["--timeout", "2m", "--shared"]).arg(shared.path()));
    let output = command.output().unwrap();
    assert_eq!(shared.path().read_dir().unwrap().count(), 0);
    output
}

fn failure_elsewhere() {
    let script = "test -z \"$PET_NODE_RANK\" && exec sleep 100; echo no data here; exit 7";
    let output = check(|command| _ = command.args(["--", "sh", "-c", script]));
    let text = all_text(&output);
    assert_eq!(output.status.code(), Some(3), "{text}");
    assert!(text.contains("(exit status: 7). Its last output:\nno data here"), "{text}");
}

fn refusals() {
    for (mode, is_alive, joins) in
        [(0o700, true, true), (0o700, false, false), (0o770, true, false)]
    {
        let shared = tempfile::tempdir().unwrap();
        let records = shared.path().join("replicheck-a/records-1");
        fs::create_dir_all(&records).unwrap();
        fs::set_permissions(records.join(".."), Permissions::from_mode(mode)).unwrap();
        let words = ["touch", "ran"].map(std::ffi::OsString::from);
        let invitation =
            json!({"words": words, "folder": shared.path(), "probe": "p", "records": records});
        fs::write(records.join("command.json"), invitation.to_string()).unwrap();

        let mut command = program("join", shared.path());
        let mut child = command.args([".", "--wait", "1"]).stderr(Stdio::null()).spawn().unwrap();
        for count in 0.. {
            if is_alive {
                fs::write(records.join("pulse"), format!("{count}")).unwrap();
            }
            if let Some(status) = child.try_wait().unwrap() {
                assert_eq!(status.code(), Some(if joins { 0 } else { 3 }));
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        child.wait().unwrap();
        assert_eq!(shared.path().join("ran").exists(), joins);
    }
}

fn two_launchers(python: &OsStr) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let output = check(|command| {
        command.args(["--json", "--only", "ranks,resume", "--checkpoint", "{out}/last.pt"]);
        command.args(["--resume-args", "--resume {checkpoint}", "--"]);
        command.arg(fork_server::stand_in(python)).args(["-m", "torch.distributed.run"]);
        command.args(format!("--nnodes 2 --master-addr 127.0.0.1 --master-port {port}").split(' '));
        command.arg(format!("{EXAMPLES}/ddp_digits.py"));
        command.arg(format!("{EXAMPLES}/data/digits-train.safetensors"));
        command.args(["--out", "{out}", "--fault", "optimizer"]);
    });
    let text = all_text(&output);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&text);
    assert_eq!(report["causes"], json!(["optimizer-not-restored"]), "{text}");
    assert_eq!(report["checks"][0]["status"], "passed");
}
