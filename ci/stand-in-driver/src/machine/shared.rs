//! A block's shared memory, in which two threads may use one word only with a barrier between.

use crate::memory::WORD;
use crate::trap::{Result, require};

/// Stands for several threads.
const SEVERAL: u16 = u16::MAX;

/// A word, and who last wrote and read it in which phase. Phase 0 is never.
#[derive(Clone, Copy, Default)]
struct Cell {
    value: u32,
    written: u32,
    read: u32,
    writer: u16,
    reader: u16,
}

pub struct Shared {
    cells: Vec<Cell>,
    /// One more than the barriers passed.
    phase: u32,
}

impl Shared {
    pub fn new(bytes: usize) -> Self {
        Self { cells: vec![Cell::default(); bytes / WORD], phase: 1 }
    }

    pub fn pass_barrier(&mut self) {
        self.phase += 1;
    }

    /// This holds within a warp too: since Volta, its threads need not run in lockstep.
    #[inline(always)]
    fn cell(&mut self, thread: u16, word: usize) -> Result<&mut Cell> {
        let (phase, size) = (self.phase, self.cells.len());
        require!(word < size, OutOfBounds, "word {word} of {size} in shared memory");
        let cell = &mut self.cells[word];
        let (writer, alone) = (cell.writer, cell.written != phase || cell.writer == thread);
        require!(alone, Race, "no barrier since thread {writer} wrote shared word {word}");
        Ok(cell)
    }

    #[inline(always)]
    pub fn read(&mut self, thread: u16, word: usize) -> Result<u32> {
        let phase = self.phase;
        let cell = self.cell(thread, word)?;
        require!(cell.written != 0, Unwritten, "shared word {word} is read before it is written");
        cell.reader = if cell.read == phase && cell.reader != thread { SEVERAL } else { thread };
        cell.read = phase;
        Ok(cell.value)
    }

    #[inline(always)]
    pub fn write(&mut self, thread: u16, word: usize, value: u32) -> Result {
        let phase = self.phase;
        let cell = self.cell(thread, word)?;
        let alone = cell.read != phase || cell.reader == thread;
        require!(alone, Race, "no barrier since another thread read shared word {word}");
        (cell.value, cell.written, cell.writer) = (value, phase, thread);
        Ok(())
    }
}
