//! Runs a launch: block after block, and in a block each warp in turn up to the next barrier.

mod access;
pub mod opcodes;
mod registers;
mod shared;
mod warp;

use std::array::from_fn;

use crate::memory::{Memory, WORD};
use crate::order::Operation;
use crate::ptx::Function;
use crate::trap::{Kind, Result, require};
use registers::WARP;
use shared::Shared;
use warp::Warp;

/// CUDA's limits, on every device from compute capability 7.5 on.
const MAX_BLOCKS: usize = (1 << 31) - 1;
const MAX_THREADS: usize = 1024;
const MAX_SHARED_BYTES: usize = 48 << 10;
const MAX_ARGUMENT_BYTES: usize = 4096;

pub struct Launch<'a> {
    pub function: &'a Function,
    pub operation: &'a Operation,
    pub blocks: usize,
    pub threads: usize,
    pub arguments: &'a [u32],
    /// The bits that a defect flips in each word stored.
    pub flipped: u32,
}

/// What the warps of a block have in common.
struct Block<'a> {
    launch: &'a Launch<'a>,
    memory: &'a mut Memory,
    shared: Shared,
}

#[derive(Default)]
pub struct Machine {
    warps: Vec<Warp>,
}

impl Launch<'_> {
    fn check_size(&self) -> Result {
        let Self { function, blocks, threads, .. } = *self;
        let limit = function.most_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        require!((1..=MAX_BLOCKS).contains(&blocks), LaunchSize, "a grid of {blocks} blocks");
        require!(
            (1..=limit).contains(&threads),
            LaunchSize,
            "{threads} threads, of {limit} allowed"
        );
        let (shared, arguments) = (function.shared_bytes, function.argument_bytes);
        require!(shared <= MAX_SHARED_BYTES, LaunchSize, "{shared} bytes of shared memory");
        require!(arguments <= MAX_ARGUMENT_BYTES, LaunchSize, "{arguments} bytes of parameters");
        Ok(())
    }

    /// No kernel takes a 64-bit integer, so each such parameter is null or points into this device.
    fn check_arguments(&self, memory: &mut Memory) -> Result {
        let (given, taken) = (size_of_val(self.arguments), self.function.argument_bytes);
        require!(given == taken, Arguments, "{given} bytes of arguments for {taken} of parameters");
        for &at in &self.function.pointers {
            let [low, high] = [0, 1].map(|half| u64::from(self.arguments[at / WORD + half]));
            let address = low | high << 32;
            match memory.on(self.operation.device, address).and_then(|to| to.span(address, 1)) {
                Err(trap) if address != 0 => {
                    let kind =
                        if trap.kind == Kind::OtherDevice { trap.kind } else { Kind::Arguments };
                    return Err(
                        kind.because(format_args!("the pointer at byte {at}: {}", trap.message))
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Machine {
    pub fn run(&mut self, launch: &Launch, memory: &mut Memory) -> Result {
        launch.check_size()?;
        launch.check_arguments(memory)?;
        let (function, count) = (launch.function, launch.threads.div_ceil(WARP));
        self.warps.resize_with(count.max(self.warps.len()), Warp::default);
        let warps = &mut self.warps[..count];
        // The first rows are those of `ptx::SPECIAL`.
        for (index, Warp { registers, .. }) in warps.iter_mut().enumerate() {
            registers.resize(function.rows.max(registers.len()), [0xdead_beef; WARP]);
            registers[0] = from_fn(|lane| (index * WARP + lane) as u32);
            registers[1] = [launch.threads as u32; WARP];
            function.constants.iter().for_each(|&(row, value)| registers[row] = [value; WARP]);
        }
        for number in 0..launch.blocks {
            for (index, warp) in warps.iter_mut().enumerate() {
                warp.registers[2] = [number as u32; WARP];
                warp.start(index * WARP, launch.threads - index * WARP);
            }
            let block = Block { launch, memory, shared: Shared::new(function.shared_bytes) };
            block.run(warps).map_err(|trap| trap.within(format_args!("block {number}")))?;
        }
        Ok(())
    }
}

impl Block<'_> {
    fn run(mut self, warps: &mut [Warp]) -> Result {
        loop {
            let barrier = warps[0].run(&mut self)?;
            for (index, warp) in warps.iter_mut().enumerate().skip(1) {
                let together = warp.run(&mut self)? == barrier;
                require!(together, Divergence, "warps 0 and {index} do not reach the same barrier");
            }
            if barrier.is_none() {
                return Ok(());
            }
            self.shared.pass_barrier();
        }
    }
}
