//! Bytes that may lie in a file compressed, encoded or under a checksum.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::span::MAX_UNPACKED_IN_MEMORY;
use super::{Span, blocks};
use crate::Result;
use crate::state::{Array, Seekable, Storage};

/// A part that starts this near the front, as an array does after its header, is still streamed.
const MAX_SKIPPED: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Stored,
    Deflated,
    /// UTF-8 text with a character for each byte, which is how pickle protocol 2 writes bytes.
    Latin1,
}

#[derive(Clone)]
pub struct Blob {
    whole: Arc<Whole>,
    start: u64,
    len: u64,
}

struct Whole {
    stored: Span,
    encoding: Encoding,
    len: u64,
    /// Empty unless it is a member of an archive.
    member: Box<str>,
    crc: Option<u32>,
    is_verified: AtomicBool,
    /// Kept where it is large and many arrays are parts of it, each of which would unpack it all.
    unpacked: OnceLock<Box<Result<Span>>>,
}

impl From<Span> for Blob {
    fn from(span: Span) -> Self {
        let len = span.len();
        Self::new(span, Encoding::Stored, len, "", None)
    }
}

impl Blob {
    /// The `len` bytes that `stored` encodes.
    pub fn new(stored: Span, encoding: Encoding, len: u64, member: &str, crc: Option<u32>) -> Self {
        let is_verified = AtomicBool::new(crc.is_none());
        let (member, unpacked) = (member.into(), OnceLock::new());
        let whole = Arc::new(Whole { stored, encoding, len, member, crc, is_verified, unpacked });
        Self { whole, start: 0, len }
    }

    /// The bytes that the characters of `text` stand for.
    pub fn latin1(text: &Span) -> Result<Self> {
        let (mut rest, mut len) = (text.clone(), 0);
        while rest.len() > 0 {
            let block = rest.head(1 << 16)?;
            len += block.iter().filter(|&byte| byte & 0xc0 != 0x80).count() as u64;
            rest = rest.after(1 << 16);
        }
        Ok(Self::new(text.clone(), Encoding::Latin1, len, "", None))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_stored(&self) -> bool {
        self.whole.encoding == Encoding::Stored
    }

    /// The bytes as they lie in the file.
    pub fn stored(&self) -> &Span {
        &self.whole.stored
    }

    pub fn part(&self, start: u64, len: u64) -> Option<Self> {
        let is_inside = start.checked_add(len)? <= self.len;
        is_inside.then(|| Self { whole: self.whole.clone(), start: self.start + start, len })
    }

    /// The first bytes, up to `max`. The checksum may go unverified.
    pub fn head(&self, max: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(max) as usize];
        let read = self.stream().and_then(|mut reader| reader.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(|error| self.stored().unreadable(error))
    }

    /// The bytes, verified, for reading in any order.
    pub fn span(&self) -> Result<Span> {
        let Whole { stored, encoding, len, unpacked, .. } = &*self.whole;
        let unpack = || stored.unpacked(self.whole.reader(), *len);
        let whole = if *encoding == Encoding::Stored {
            self.verify()?;
            stored.clone()
        } else if *len > MAX_UNPACKED_IN_MEMORY && self.len < len / 4 {
            Result::clone(unpacked.get_or_init(|| Box::new(unpack())))?
        } else {
            unpack()?
        };
        whole.part(self.start, self.len, self.whole.name())
    }

    fn stream(&self) -> io::Result<impl Read> {
        let mut reader = self.whole.reader();
        io::copy(&mut reader.by_ref().take(self.start), &mut io::sink())?;
        Ok(reader.take(self.len))
    }
}

/// Whether two arrays are one tensor that was saved under two names.
pub fn is_tied(a: &Array, b: &Array) -> bool {
    let blobs = a.storage::<Blob>().zip(b.storage::<Blob>());
    (a.dtype(), a.shape()) == (b.dtype(), b.shape())
        && blobs.is_some_and(|(a, b)| Arc::ptr_eq(&a.whole, &b.whole) && a.start == b.start)
}

impl Storage for Blob {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        // A read to the end verifies the checksum on the way, and so takes one pass.
        if self.start <= MAX_SKIPPED && self.start + self.len == self.whole.len {
            return Ok(Box::new(self.stream().map_err(|error| self.stored().unreadable(error))?));
        }
        Ok(Box::new(self.span()?))
    }

    fn verify(&self) -> Result<()> {
        if !self.whole.is_verified.load(Ordering::Relaxed) {
            let mut reader =
                BufReader::with_capacity(self.whole.len.min(1 << 16) as usize, self.whole.reader());
            io::copy(&mut reader, &mut io::sink())
                .map_err(|error| self.stored().unreadable(error))?;
        }
        Ok(())
    }

    fn seekable(&self) -> Option<&dyn Seekable> {
        (self.whole.encoding == Encoding::Stored).then_some(self)
    }
}

impl Seekable for Blob {
    fn range(&self, range: Range<usize>) -> Box<dyn Read + '_> {
        Box::new(self.stored().after(self.start + range.start as u64).take(range.len() as u64))
    }

    fn wants_crc(&self) -> bool {
        self.len == self.whole.len && !self.whole.is_verified.load(Ordering::Relaxed)
    }

    fn offer_crc(&self, crc: u32) {
        if self.wants_crc() && self.whole.crc == Some(crc) {
            self.whole.is_verified.store(true, Ordering::Relaxed);
        }
    }
}

impl Whole {
    fn reader(&self) -> Checked<'_> {
        let reader: Box<dyn Read> = match self.encoding {
            Encoding::Stored => Box::new(self.stored.clone()),
            Encoding::Deflated => Box::new(flate2::read::DeflateDecoder::new(self.stored.clone())),
            Encoding::Latin1 => latin1(self.stored.clone()),
        };
        let hasher = (!self.is_verified.load(Ordering::Relaxed)).then(crc32fast::Hasher::new);
        Checked { whole: self, reader, left: self.len, hasher }
    }

    fn name(&self) -> String {
        match &*self.member {
            "" => "a string of bytes".into(),
            member => format!("the member `{member}`"),
        }
    }

    fn damaged(&self, reason: impl std::fmt::Display) -> io::Error {
        io::Error::other(self.stored.error(format!("{} is damaged: {reason}", self.name())))
    }
}

fn latin1(mut text: Span) -> Box<dyn Read> {
    let mut high = 0;
    blocks(move |block| {
        for byte in text.head(1 << 16)? {
            match byte {
                ..0x80 => block.push(byte),
                0x80..0xc0 => block.push(high | (byte & 0x3f)),
                0xc2 | 0xc3 => high = byte << 6,
                _ => return Err(text.error("a string of bytes holds a character that is no byte")),
            }
        }
        text = text.after(1 << 16);
        Ok(())
    })
}

/// Fails the read that delivers the last byte, if the length or the checksum is wrong.
struct Checked<'a> {
    whole: &'a Whole,
    reader: Box<dyn Read>,
    left: u64,
    hasher: Option<crc32fast::Hasher>,
}

impl Checked<'_> {
    fn decode(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).map_err(|error| match error.downcast::<crate::Error>() {
            Ok(of_the_file) => io::Error::other(of_the_file),
            Err(error) => self.whole.damaged(error),
        })
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.decode(&mut [0])? > 0 {
            return Err(self.whole.damaged("it expands past its stated size"));
        }
        if self.hasher.take().is_some_and(|hasher| Some(hasher.finalize()) != self.whole.crc) {
            return Err(self.whole.damaged("its CRC checksum does not match"));
        }
        self.whole.is_verified.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let count = self.decode(&mut buffer[..wanted])?;
        if count == 0 {
            return Err(self.whole.damaged("it ends before its stated size"));
        }
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..count]);
        }
        self.left -= count as u64;
        if self.left == 0 {
            self.finish()?;
        }
        Ok(count)
    }
}
