//! Running the program, and writing small files for it.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_replicheck");

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

pub fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// The names in a folder, sorted.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// A folder to run the program in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    /// Copies a fixture, which may be a folder, to `name`.
    pub fn copy(&self, source: &str, name: &str) -> &Self {
        if !fixture(source).is_dir() {
            return self.write(name, bytes_of(source));
        }
        for file in names_in(&fixture(source)) {
            self.copy(&format!("{source}/{file}"), &format!("{name}/{file}"));
        }
        self
    }

    /// Runs the words of `line` with `--json`. A word that begins with `@` names a fixture.
    pub fn run(&self, line: &str) -> Outcome {
        let words = line.split(' ').map(|word| word.strip_prefix('@').map_or(word.into(), fixture));
        let mut command = Command::new(PROGRAM);
        let output = command.current_dir(&self.0).args(words).arg("--json").output().unwrap();
        let json = serde_json::from_slice(&output.stdout);
        let json = json.unwrap_or_else(|_| panic!("{line}: {output:?}"));
        Outcome { line: line.into(), status: output.status.code().unwrap(), json }
    }
}

pub fn run(line: &str) -> Outcome {
    Folder::new().run(line)
}

pub struct Outcome {
    line: String,
    status: i32,
    pub json: Value,
}

impl Outcome {
    #[track_caller]
    fn holds(&self, condition: bool, what: impl std::fmt::Debug) -> &Self {
        assert!(
            condition,
            "`{}`: expected {what:?}, got {}: {:#}",
            self.line, self.status, self.json
        );
        self
    }

    #[track_caller]
    pub fn passes(&self) -> &Self {
        self.holds(self.status == 0, "a pass")
    }

    /// It passed, having compared so many leaves.
    #[track_caller]
    pub fn is_equal_in(&self, leaves: usize) -> &Self {
        self.passes()
            .holds(self.json["verdict"] == "equal" && self.json["compared"] == leaves, leaves)
    }

    /// It failed, and lists just these leaves.
    #[track_caller]
    pub fn differs_in(&self, names: &[&str]) -> &Self {
        self.holds(self.status == 1 && self.column("tensors", "name") == names, names)
    }

    /// It gave exit 4, with a note that holds `text`.
    #[track_caller]
    pub fn is_inconclusive(&self, text: &str) -> &Self {
        self.holds(self.status == 4, "inconclusive").notes(text)
    }

    /// It failed, and the report holds `text`.
    #[track_caller]
    pub fn fails_with(&self, text: &str) -> &Self {
        self.holds(self.status == 1 && self.json.to_string().contains(text), text)
    }

    #[track_caller]
    pub fn notes(&self, text: &str) -> &Self {
        let mut notes = self.json["notes"].as_array().into_iter().flatten();
        self.holds(notes.any(|note| note.as_str().unwrap().contains(text)), text)
    }

    #[track_caller]
    pub fn lists(&self, field: &str, ids: &[&str]) -> &Self {
        self.holds(self.json[field] == json!(ids), (field, ids))
    }

    /// It was refused as bad input, with a message that holds each of `texts`.
    #[track_caller]
    pub fn is_refused(&self, texts: &[&str]) {
        let message = self.json["error"]["message"].as_str().unwrap_or("");
        self.holds(self.status == 2 && texts.iter().all(|text| message.contains(text)), texts);
    }

    pub fn column(&self, table: &str, field: &str) -> Vec<Value> {
        self.json[table].as_array().into_iter().flatten().map(|row| row[field].clone()).collect()
    }
}

/// A safetensors file of this header, whether or not it is sound.
pub fn with_header(header: Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// A safetensors file of `f32` vectors.
pub fn vectors(tensors: &[(&str, &[f32])]) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, values) in tensors {
        let range = [data.len(), data.len() + 4 * values.len()];
        header[name] = json!({"dtype": "F32", "shape": [values.len()], "data_offsets": range});
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    with_header(header, &data)
}

/// A `.npy` file of `f32`, with its shape as Python spells it.
pub fn npy(shape: &str, values: &[f32]) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n");
    let len = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), bytemuck::cast_slice(values)].concat()
}

pub type Members = Vec<(String, Vec<u8>)>;

pub fn unzip(archive: &[u8]) -> Members {
    let mut archive = ZipArchive::new(Cursor::new(archive)).unwrap();
    let member = |index| {
        let (mut member, mut bytes) = (archive.by_index(index).ok()?, Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        Some((String::from_utf8(member.name_raw().into()).unwrap(), bytes))
    };
    (0..).map_while(member).collect()
}

pub fn zip(members: &Members, method: CompressionMethod) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn position(bytes: &[u8], text: &[u8]) -> usize {
    bytes.windows(text.len()).position(|window| window == text).unwrap()
}

/// The bytes with their first `old` replaced.
pub fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = position(bytes, old);
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}
