//! How a warp runs a kernel. Threads that diverge run in turn, the earliest first, and
//! merge again where they meet.

use super::Block;
use super::access::Access;
use super::opcodes::Action;
use super::registers::{Mask, Operands, Row, WARP, holds};
use crate::ptx::Instruction;
use crate::trap::{Result, require};

/// Threads that are at one instruction.
#[derive(Clone, Copy)]
struct Group {
    at: usize,
    threads: Mask,
    /// Whether they wait there for the rest of the warp.
    waits: bool,
}

#[derive(Default)]
pub struct Warp {
    /// Kept from launch to launch, so a register that is read too early holds an old value.
    pub registers: Vec<Row>,
    first_thread: usize,
    threads: Mask,
    groups: Vec<Group>,
}

impl Warp {
    pub fn start(&mut self, first_thread: usize, threads: usize) {
        self.first_thread = first_thread;
        self.threads = Mask::MAX >> (WARP - threads.min(WARP));
        self.groups.clear();
        self.park(0, self.threads);
    }

    fn park(&mut self, at: usize, threads: Mask) {
        match self.groups.iter_mut().find(|group| group.at == at) {
            _ if threads == 0 => {}
            Some(group) => *group = Group { at, threads: group.threads | threads, waits: false },
            None => self.groups.push(Group { at, threads, waits: false }),
        }
    }

    /// Where the first group is that can run.
    fn earliest(&self) -> Option<usize> {
        self.groups.iter().filter(|group| !group.waits).map(|group| group.at).min()
    }

    /// Runs until every thread has returned, or is at the barrier whose place it gives.
    pub fn run(&mut self, block: &mut Block) -> Result<Option<usize>> {
        let code = &block.launch.function.code[..];
        while let Some(at) = self.earliest() {
            let index = self.groups.iter().position(|group| group.at == at).unwrap_or(0);
            let threads = self.groups.swap_remove(index).threads;
            if let Some(barrier) = self.advance(code, at, threads, block)? {
                return Ok(Some(barrier));
            }
        }
        if let Some(stuck) = self.groups.first() {
            let (text, absent) = (&code[stuck.at].text, self.threads & !stuck.threads);
            require!(absent == 0, Divergence, "threads {absent:#x} of a warp never reach `{text}`");
        }
        Ok(None)
    }

    /// Runs one group until it branches, waits, or catches up with another.
    fn advance(
        &mut self,
        code: &[Instruction],
        start: usize,
        threads: Mask,
        block: &mut Block,
    ) -> Result<Option<usize>> {
        let ahead = self.groups.iter().map(|group| group.at).filter(|&at| at > start).min();
        let end = ahead.unwrap_or(code.len());
        for (at, instruction) in (start..end).zip(&code[start..end]) {
            let active = instruction.guard.map_or(threads, |(row, wanted)| {
                let holding = holds(&self.registers[row]);
                threads & if wanted { holding } else { !holding }
            });
            match instruction.action {
                _ if active == 0 => continue,
                Action::Shuffle | Action::Barrier if active != self.threads => {
                    self.groups.push(Group { at, threads: active, waits: true });
                }
                Action::Barrier => {
                    self.park(at + 1, threads);
                    return Ok(Some(at));
                }
                Action::Branch => self.park(instruction.offset as usize, active),
                Action::Return => {}
                _ => {
                    let done = self.execute(instruction, active, block);
                    done.map_err(|trap| trap.within(format_args!("`{}`", instruction.text)))?;
                    continue;
                }
            }
            self.park(at + 1, threads & !active);
            return Ok(None);
        }
        require!(end < code.len(), Ptx, "a thread runs past the last instruction");
        self.park(end, threads);
        Ok(None)
    }

    #[inline(always)]
    fn execute(&mut self, instruction: &Instruction, active: Mask, block: &mut Block) -> Result {
        let operands = Operands { registers: &mut self.registers, rows: &instruction.rows, active };
        let access = |operands| Access::new(operands, instruction.offset, self.first_thread);
        match instruction.action {
            Action::Compute(compute) => compute(operands),
            Action::Load(space, _) => access(operands)?.load(space, block)?,
            Action::Store(space, _) => access(operands)?.store(space, block)?,
            _ => shuffle(operands)?,
        }
        Ok(())
    }
}

/// `shfl.sync.idx result|valid, value, lane, clamp, members`, over a whole warp alone.
fn shuffle(mut operands: Operands) -> Result {
    let [values, sources, clamps, members] = [2, 3, 4, 5].map(|at| operands.get::<u32>(at));
    let whole = clamps == [31; WARP] && members == [Mask::MAX; WARP];
    require!(whole && operands.active == Mask::MAX, Divergence, "a shuffle in part of a warp");
    operands.set(0, |lane| values[sources[lane] as usize % WARP]);
    operands.set(1, |_| true);
    Ok(())
}
