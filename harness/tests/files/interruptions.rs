//! A kill, a full disk, a closed pipe or scarce memory leaves the old file or the new one, whole.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use serde_json::json;

use crate::support::*;

const OLD: &[u8] = b"what was here before";
const CONVERT: [&str; 3] = ["convert", "large", "out.safetensors"];

/// A folder with an old output, and an input of so many zeros that takes no room on the disk.
fn folder_with(bytes: u64) -> Folder {
    let entry = json!({"dtype": "U8", "shape": [bytes], "data_offsets": [0, bytes]});
    let (folder, header) = (Folder::new(), with_header(json!({ "w": entry }), &[]));
    folder.write("large", &header).write("out.safetensors", OLD);
    let file = File::options().write(true).open(folder.path("large")).unwrap();
    file.set_len(header.len() as u64 + bytes).unwrap();
    folder
}

#[cfg(target_os = "linux")]
fn has_unnamed_files(folder: &Folder) -> bool {
    use std::os::unix::fs::OpenOptionsExt;
    File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder.path("")).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn has_unnamed_files(_: &Folder) -> bool {
    false
}

fn output_of(folder: &Folder) -> Vec<u8> {
    fs::read(folder.path("out.safetensors")).unwrap()
}

fn program(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments).current_dir(folder.path("")).stdout(Stdio::null());
    command
}

/// Runs the program after a shell has set its limits.
fn limited(folder: &Folder, limits: &str, arguments: &[&str]) -> Output {
    let script = format!("ulimit -c 0; {limits}; exec \"$0\" \"$@\"");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, PROGRAM]).args(arguments).current_dir(folder.path(""));
    shell.output().unwrap()
}

#[test]
fn a_kill_at_any_time() {
    let folder = folder_with(1 << 24);
    let start = Instant::now();
    assert!(program(&folder, &CONVERT).status().unwrap().success());
    let (whole, new) = (start.elapsed(), output_of(&folder));
    for twelfths in 0..=12 {
        folder.write("out.safetensors", OLD);
        let mut child = program(&folder, &CONVERT).spawn().unwrap();
        std::thread::sleep(whole * twelfths / 12);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!([OLD, &new].contains(&output_of(&folder).as_slice()));
    }
}

/// A write past the limit on a file's size raises a fatal signal, so the kill is surely in time.
#[test]
fn a_kill_in_the_middle_of_the_write() {
    let folder = folder_with(1 << 22);
    for blocks in [0, 1, 1000] {
        let output = limited(&folder, &format!("ulimit -f {blocks}"), &CONVERT);
        assert_eq!(output.status.signal(), Some(libc::SIGXFSZ));
        assert_eq!(output_of(&folder), OLD);
        if has_unnamed_files(&folder) {
            assert_eq!(names_in(&folder.path("")), ["large", "out.safetensors"]);
        }
    }
}

/// With that signal ignored, the write fails part-way as it does on a full disk.
#[test]
fn a_disk_that_fills() {
    let folder = folder_with(1 << 22);
    for blocks in [0, 1, 1000] {
        let output = limited(&folder, &format!("trap '' XFSZ; ulimit -f {blocks}"), &CONVERT);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2));
        assert!(message.contains("out.safetensors: cannot be written"), "{message}");
        assert_eq!(output_of(&folder), OLD);
        assert_eq!(names_in(&folder.path("")), ["large", "out.safetensors"]);
    }
}

#[test]
fn a_closed_pipe_changes_neither_the_file_nor_the_exit_status() {
    let folder = folder_with(1 << 10);
    folder.copy("weights.pt", "other");
    for (arguments, status) in [
        (&CONVERT[..], 0),
        (&["inspect", "large"], 0),
        (&["diff", "large", "other"], 1),
        (&["diff", "large", "absent", "--json"], 2),
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = program(&folder, arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(status), "{arguments:?}");
    }
    folder.run("diff large out.safetensors").is_equal_in(1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_report_that_cannot_be_written_is_a_failure() {
    let folder = folder_with(1 << 10);
    for arguments in [&CONVERT[..], &["diff", "large", "out.safetensors"]] {
        assert_eq!(limited(&folder, "exec >/dev/full", arguments).status.code(), Some(2));
    }
    folder.run("diff large out.safetensors").is_equal_in(1);
}

#[test]
fn an_input_that_a_trainer_truncates_meanwhile_is_an_error() {
    struct Truncating(File);
    impl replicheck::Progress for Truncating {
        fn advance(&self, _: u64) {
            self.0.set_len(100).unwrap();
        }
    }
    let folder = folder_with(1 << 22);
    let trainer = Truncating(File::options().write(true).open(folder.path("large")).unwrap());
    let [input, output] = ["large", "out.safetensors"].map(|name| folder.path(name));
    let message = replicheck::files::convert(input, output, &trainer).unwrap_err().to_string();
    assert!(message.ends_with("large: cut short while it was being read"), "{message}");
    assert_eq!(output_of(&folder), OLD);
}

#[cfg(target_os = "linux")]
#[test]
fn files_far_larger_than_the_memory_allowed_are_compared() {
    let output = limited(&folder_with(1 << 30), "ulimit -d 100000", &["diff", "large", "large"]);
    assert!(output.status.success(), "{output:?}");
}
