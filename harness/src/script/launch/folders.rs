//! The folders of the runs.

use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::{Error, Result};

pub fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::unavailable(format!("{} cannot be written: {error}", path.display()))
}

pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))
}

/// The absolute path of a folder that must be there.
pub fn existing(folder: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(folder).ok().filter(|folder| folder.is_dir());
    absolute.ok_or_else(|| Error::file(folder, "there is no such folder"))
}

/// Takes a folder for the runs. One that is not empty is refused: its contents are the user's.
pub fn claim(folder: &Path) -> Result<PathBuf> {
    let claimed = fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder));
    let claimed =
        claimed.map_err(|error| Error::file(folder, format!("cannot be made: {error}")))?;
    if !names(folder).is_empty() {
        return Err(Error::file(folder, "is not empty: name a new folder to keep the runs in"));
    }
    Ok(claimed)
}

/// Leaves an empty folder at this path.
pub fn renew(folder: &Path) -> Result<()> {
    create(folder)?;
    fs::remove_dir_all(folder).map_err(|error| unwritable(folder, error))?;
    create(folder)
}

/// What a folder holds, in order; nothing if it cannot be read.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Copies files and folders. A link to a file becomes that file; other links are left out.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    create(to)?;
    for entry in WalkDir::new(from).min_depth(1).into_iter().flatten() {
        let source = entry.path();
        let target = to.join(source.strip_prefix(from).expect("the walk stays below its root"));
        if entry.file_type().is_dir() {
            create(&target)?;
        } else if source.is_file() {
            fs::copy(source, &target).map_err(|error| unwritable(&target, error))?;
        }
    }
    Ok(())
}

/// Makes `to` a copy that a script cannot tell from `from`: links stay links, and times are kept.
pub fn duplicate(from: &Path, to: &Path) -> Result<()> {
    renew(to)?;
    // A folder comes last, since writing to it changes its time.
    for entry in WalkDir::new(from).min_depth(1).contents_first(true).into_iter().flatten() {
        let target =
            to.join(entry.path().strip_prefix(from).expect("the walk stays below its root"));
        create(target.parent().unwrap_or(to))?;
        duplicate_entry(&entry, &target).map_err(|error| unwritable(&target, error))?;
    }
    Ok(())
}

fn duplicate_entry(entry: &walkdir::DirEntry, target: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if entry.path_is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(entry.path())?, target);
    }
    if entry.file_type().is_dir() {
        fs::create_dir_all(target)?;
    } else if entry.path().is_file() {
        fs::copy(entry.path(), target)?;
    }
    // Not every system can set the time of a folder.
    let time = fs::metadata(entry.path())?.modified()?;
    let _ = fs::File::open(target).and_then(|file| file.set_modified(time));
    Ok(())
}
