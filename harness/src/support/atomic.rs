//! Files that are replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use crate::{Error, Result};

const PREFIX: &str = ".replicheck-";

/// Writes `path` through a temporary file beside it, creating its folder if need be. Whatever
/// happens meanwhile, a reader finds the old contents or the new.
pub fn write(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, contents).map_err(|error| match error.downcast::<Error>() {
        Ok(of_the_contents) => of_the_contents,
        Err(error) => Error::file(path, format!("cannot be written: {error}")),
    })
}

/// Refuses to replace a file that is not an earlier output of the same `kind`, which `is_same_kind`
/// tells from the start of its text. A forgotten argument would otherwise destroy an input.
pub fn check_replaceable(path: &Path, kind: &str, is_same_kind: fn(&str) -> bool) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(1 << 16).read_to_end(&mut start))
        .map_err(|error| Error::file(path, format!("cannot be read: {error}")))?;
    if start.is_empty() || is_same_kind(&encoding_rs::UTF_8.decode(&start).0) {
        return Ok(());
    }
    Err(Error::file(path, format!("it exists and is not {kind}, so it is not overwritten")))
}

fn replace(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    // A link keeps pointing at the file that it names.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return Err(io::Error::other("it exists, and is not a regular file"));
    }
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let fill = |file: &File| {
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        writer.into_inner()?.sync_all()
    };
    let mut names = tempfile::Builder::new();
    names.prefix(PREFIX);
    let temporary = if let Some((file, link)) = unnamed(folder) {
        fill(&file)?;
        names.make_in(folder, |name| link(&file, name))?.into_temp_path()
    } else {
        let named = names.make_in(folder, |name| File::create_new(name))?;
        fill(named.as_file())?;
        named.into_temp_path()
    };
    temporary.persist(&path)?;
    // The rename outlives a power cut only once its folder is synced. Not every system can.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Gives a file a name.
type Link = fn(&File, &Path) -> io::Result<()>;

/// A file that vanishes with the process until it is linked, so that a kill leaves nothing behind.
/// Not every file system has these.
#[cfg(target_os = "linux")]
fn unnamed(folder: &Path) -> Option<(File, Link)> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::{ffi::OsStrExt, fs::OpenOptionsExt};

    use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, O_TMPFILE, linkat};

    fn link(file: &File, name: &Path) -> io::Result<()> {
        let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let to = CString::new(name.as_os_str().as_bytes())?;
        // SAFETY: both strings end in NUL and outlive the call.
        match unsafe { linkat(AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), AT_SYMLINK_FOLLOW) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
    let create = || File::options().write(true).custom_flags(O_TMPFILE).open(folder).ok();
    // A sandbox may allow the file and forbid the link, which must not come out after the write.
    let trial = create()?;
    tempfile::Builder::new().prefix(PREFIX).make_in(folder, |name| link(&trial, name)).ok()?;
    Some((create()?, link))
}

#[cfg(not(target_os = "linux"))]
fn unnamed(_: &Path) -> Option<(File, Link)> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept.txt");
        write(&path, |out| out.write_all(b"old")).unwrap();
        let failure =
            write(&path, |out| out.write_all(b"new").and(Err(io::Error::other("disk full"))));
        assert!(
            failure.unwrap_err().to_string().ends_with("kept.txt: cannot be written: disk full")
        );
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
