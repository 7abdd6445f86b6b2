//! What the fuzz targets share. Any outcome but a panic, a hang or a large allocation is right.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use libfuzzer_sys::Corpus;
use replicheck::files;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Inspects a file, unless it begins as another reader's does.
pub fn file(data: &[u8], is_wanted: bool) -> Corpus {
    if !is_wanted {
        return Corpus::Reject;
    }
    folder(&[("input", data)], "input");
    Corpus::Keep
}

/// Writes the files, and inspects `argument` among them.
pub fn folder(files: &[(&str, &[u8])], argument: &str) {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    inspect(&folder.path().join(argument));
}

/// Inspects a copy of a folder among the tests' fixtures, in which one file is changed.
pub fn fixture(fixture: &str, name: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../harness/tests/files/fixtures");
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("input");
    fs::create_dir(&folder).unwrap();
    for file in fixtures.join(fixture).read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
    fs::write(folder.join(name), change(&fs::read(folder.join(name)).unwrap())).unwrap();
    inspect(&folder);
}

/// What `torch.save` wrote, with another pickle and with right checksums.
pub fn with_pickle(sound: &[u8], pickle: &[u8]) -> Vec<u8> {
    let mut sound = ZipArchive::new(Cursor::new(sound)).unwrap();
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for index in 0..sound.len() {
        let member = sound.by_index_raw(index).unwrap();
        if member.name_raw().ends_with(b"/data.pkl") {
            archive.start_file(String::from_utf8_lossy(member.name_raw()), options).unwrap();
            archive.write_all(pickle).unwrap();
        } else {
            archive.raw_copy_file(member).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

fn inspect(path: &Path) {
    // `inspect` reads only the tensors in which damage can show, and `diff` reads them all.
    let diff = |_| files::diff(path, path, &files::DiffOptions::default(), &());
    if let Err(error) = files::inspect(path, &()).and_then(diff) {
        let folder = path.parent().unwrap().display().to_string();
        assert!(error.to_string().contains(&folder), "no file is named in: {error}");
    }
}
