//! The end of what a command printed.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Write};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

const BYTES: usize = 1 << 15;
const LINES: usize = 60;

/// Drains a pipe, so that its writers never block, and keeps the last of it.
pub struct Tail {
    buffer: Buffer,
    closed: Receiver<()>,
}

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<VecDeque<u8>>>);

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut buffer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        buffer.extend(bytes);
        let excess = buffer.len().saturating_sub(BYTES);
        buffer.drain(..excess);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tail {
    pub fn of(mut pipe: PipeReader) -> io::Result<Self> {
        let (buffer, (open, closed)) = (Buffer::default(), channel());
        let mut sink = buffer.clone();
        thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut pipe, &mut sink);
            drop(open);
        })?;
        Ok(Self { buffer, closed })
    }

    /// Lets the reader catch up with writers that have ended.
    pub fn flush(&self) {
        let _ = self.closed.recv_timeout(Duration::from_secs(1));
    }

    /// The last lines as a terminal would show them: a progress bar counts once.
    pub fn text(&self) -> String {
        let mut buffer = self.buffer.0.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(buffer.make_contiguous());
        let shown = text.lines().filter_map(|line| line.rsplit('\r').find(|part| !part.is_empty()));
        let lines: Vec<String> =
            shown.map(|line| anstream::adapter::strip_str(line).to_string()).collect();
        lines[lines.len().saturating_sub(LINES)..].join("\n")
    }
}
