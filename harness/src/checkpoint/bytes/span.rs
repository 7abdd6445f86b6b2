//! A file that many arrays read from, each at its own position.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use crate::{Error, Result};

/// Files up to this size are read whole, which saves a system call for each small tensor.
const SMALL: u64 = 1 << 16;
pub const MAX_UNPACKED_IN_MEMORY: u64 = 1 << 22;
/// How many files are held open, well under the limit of 256 that macOS starts with.
const MAX_HELD: usize = 128;
static HELD: AtomicUsize = AtomicUsize::new(0);

/// A file as it was when it was opened. It is not mapped: mapped pages count as resident memory,
/// and raise a signal if a live trainer truncates the file.
struct Source {
    path: PathBuf,
    len: u64,
    access: Access,
}

enum Access {
    Memory(Vec<u8>),
    Held(File),
    /// What was unpacked from the file, in a temporary one.
    Unpacked(File),
    /// A member of an archive.
    Part(Span),
    /// Opened for each read, and known by the time at which it was last modified.
    Reopened(Option<SystemTime>),
}

impl Source {
    fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let (len, hold) = (metadata.len(), |held| (held < MAX_HELD).then_some(held + 1));
        let access = if len <= SMALL {
            let mut bytes = vec![0; len as usize];
            file.read_exact(&mut bytes)?;
            Access::Memory(bytes)
        } else if HELD.try_update(Ordering::Relaxed, Ordering::Relaxed, hold).is_ok() {
            Access::Held(file)
        } else {
            Access::Reopened(metadata.modified().ok())
        };
        Ok(Self { path: path.to_owned(), len, access })
    }

    fn error(&self, reason: impl Display) -> Error {
        Error::file(&self.path, reason)
    }

    fn whole(self) -> Span {
        Span { start: 0, len: self.len, source: Arc::new(self) }
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let outcome = match &self.access {
            Access::Memory(bytes) => (&bytes[position as usize..]).read_exact(buffer),
            Access::Held(file) | Access::Unpacked(file) => read_exact_at(file, position, buffer),
            Access::Part(span) => return span.source.read_at(span.start + position, buffer),
            Access::Reopened(modified) => File::open(&self.path).and_then(|file| {
                if file.metadata()?.modified().ok() != *modified {
                    return Err(io::Error::other("it changed while it was being read"));
                }
                read_exact_at(&file, position, buffer)
            }),
        };
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.error("cut short while it was being read"),
            _ => self.error(format!("cannot be read: {error}")),
        })
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Access::Held(_) = self.access {
            HELD.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, position)
}

#[cfg(windows)]
fn read_exact_at(file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    let mut done = 0;
    while done < buffer.len() {
        match file.seek_read(&mut buffer[done..], position + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}

/// A range of a file's bytes. As a reader it shrinks from the front.
#[derive(Clone)]
pub struct Span {
    source: Arc<Source>,
    start: u64,
    len: u64,
}

impl Span {
    /// The whole of a file.
    pub fn open(path: &Path) -> Result<Self> {
        Source::open(path).map(Source::whole).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::file(path, "no such file"),
            _ => Error::file(path, format!("cannot be read: {error}")),
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub fn error(&self, reason: impl Display) -> Error {
        self.source.error(reason)
    }

    /// The `len` bytes from `start` on, which hold `what`.
    pub fn part(&self, start: u64, len: u64, what: impl Display) -> Result<Self> {
        let end = u128::from(start) + u128::from(len);
        if end > u128::from(self.len) {
            let (end, own_end) = (u128::from(self.start) + end, self.start + self.len);
            return Err(self.error(format!(
                "cut short (truncated): it ends at byte {own_end}, and {what} runs to byte {end}"
            )));
        }
        Ok(Self { source: self.source.clone(), start: self.start + start, len })
    }

    /// What follows the first `count` bytes, if anything.
    pub fn after(&self, count: u64) -> Self {
        let count = count.min(self.len);
        Self { source: self.source.clone(), start: self.start + count, len: self.len - count }
    }

    /// Splits off the first `len` bytes, which hold `what`.
    pub fn next(&mut self, len: u64, what: impl Display) -> Result<Self> {
        let first = self.part(0, len, what)?;
        (self.start, self.len) = (self.start + len, self.len - len);
        Ok(first)
    }

    /// Reads the first `N` bytes, which hold `what`, and moves past them.
    pub fn next_bytes<const N: usize>(&mut self, what: impl Display) -> Result<[u8; N]> {
        let (first, mut bytes) = (self.next(N as u64, what)?, [0; N]);
        self.source.read_at(first.start, &mut bytes)?;
        Ok(bytes)
    }

    /// The first bytes, up to `max`.
    pub fn head(&self, max: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(max) as usize];
        self.source.read_at(self.start, &mut bytes)?;
        Ok(bytes)
    }

    /// Fails unless the span is used up, `what` being the last thing read.
    pub fn finish(&self, what: &str) -> Result<()> {
        match self.len {
            0 => Ok(()),
            extra => Err(self.error(format!("{extra} extra bytes follow {what}"))),
        }
    }

    pub fn cursor(&self) -> BufReader<Cursor> {
        BufReader::with_capacity(1 << 12, Cursor { span: self.clone(), position: 0 })
    }

    /// Bytes that were decoded from this file, and whose errors name it.
    pub fn decoded(&self, bytes: Vec<u8>) -> Self {
        self.derived(bytes.len() as u64, Access::Memory(bytes))
    }

    /// As [`Self::decoded`], for the `len` bytes of a reader, which may not fit in memory.
    pub fn unpacked(&self, mut reader: impl Read, len: u64) -> Result<Self> {
        let access = if len <= MAX_UNPACKED_IN_MEMORY {
            let mut bytes = vec![0; len as usize];
            reader.read_exact(&mut bytes).map(|()| Access::Memory(bytes))
        } else {
            let spill = |mut file| io::copy(&mut reader, &mut file).map(|_| Access::Unpacked(file));
            tempfile::tempfile().and_then(spill)
        };
        Ok(self.derived(len, access.map_err(|error| self.unreadable(error))?))
    }

    /// As [`Self::unpacked`], for what `write` writes, whose length is not known before.
    pub fn spooled(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let failed =
            |error| self.error(format!("cannot be unpacked into the temporary folder: {error}"));
        let mut out = BufWriter::with_capacity(1 << 16, tempfile::tempfile().map_err(failed)?);
        write(&mut out)?;
        let mut file = out.into_inner().map_err(|error| failed(error.into_error()))?;
        let len = file.stream_position().map_err(failed)?;
        let span = self.derived(len, Access::Unpacked(file));
        // Many small files must not each hold a descriptor.
        if len <= SMALL { Ok(self.decoded(span.head(len)?)) } else { Ok(span) }
    }

    /// The same bytes as a file of their own, whose errors name `path`.
    pub fn named(self, path: PathBuf) -> Self {
        Source { path, len: self.len, access: Access::Part(self) }.whole()
    }

    /// The failure of a reader of this file.
    pub fn unreadable(&self, error: io::Error) -> Error {
        error.downcast().unwrap_or_else(|error| self.error(format!("cannot be read: {error}")))
    }

    fn derived(&self, len: u64, access: Access) -> Self {
        Source { path: self.source.path.clone(), len, access }.whole()
    }
}

impl Read for Span {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.len.min(buffer.len() as u64);
        self.source.read_at(self.start, &mut buffer[..count as usize]).map_err(io::Error::other)?;
        (self.start, self.len) = (self.start + count, self.len - count);
        Ok(count as usize)
    }
}

/// A span that can be read again.
pub struct Cursor {
    span: Span,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.span.after(self.position).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.span.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
