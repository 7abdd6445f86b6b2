//! Contexts, streams, events and modules, and the rules for using them together.
//!
//! A handle is an index, and a context is its device's number. `current` is always the calling
//! thread's context.

use std::borrow::Cow;

use crate::counts::Counts;
use crate::host::HostMemory;
use crate::machine::{Launch, Machine};
use crate::memory::{Memory, WORD};
use crate::order::{Clock, Operation};
use crate::peers::Peers;
use crate::ptx::{self, Function};
use crate::settings::Settings;
use crate::trap::{Kind, Result, require};

/// Things that belong to a device, and are known by their index until they are destroyed.
pub struct Handles<T>(Vec<Option<(usize, T)>>);

impl<T> Handles<T> {
    pub fn add(&mut self, device: usize, value: T) -> usize {
        self.0.push(Some((device, value)));
        self.0.len() - 1
    }

    fn of_any_device(&mut self, handle: usize) -> Result<&mut (usize, T)> {
        let entry = self.0.get_mut(handle).and_then(Option::as_mut);
        entry.ok_or_else(|| Kind::Misuse.because("a handle is destroyed, or was never made"))
    }

    fn get(&mut self, current: usize, handle: usize) -> Result<&mut T> {
        let (owner, value) = self.of_any_device(handle)?;
        require!(
            *owner == current,
            OtherDevice,
            "device {current} uses a handle of device {owner}"
        );
        Ok(value)
    }

    pub fn destroy(&mut self, current: usize, handle: usize) -> Result {
        self.get(current, handle)?;
        self.0[handle] = None;
        Ok(())
    }
}

/// How many blocks, and threads in each.
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

pub struct Driver {
    pub settings: Settings,
    /// What each stream's next operation is certain to follow.
    pub streams: Handles<Clock>,
    pub events: Handles<Clock>,
    pub peers: Peers,
    pub host: HostMemory,
    pub counts: Counts,
    /// The handles of each module's functions.
    modules: Handles<Vec<usize>>,
    functions: Handles<Function>,
    /// How often each device's context is held.
    holders: Vec<usize>,
    /// What the host has waited for.
    finished: Clock,
    ticks: u64,
    memory: Memory,
    machine: Machine,
}

impl Driver {
    pub fn new(settings: Settings) -> Self {
        Self {
            holders: vec![0; settings.devices],
            settings,
            streams: Handles(Vec::new()),
            events: Handles(Vec::new()),
            modules: Handles(Vec::new()),
            functions: Handles(Vec::new()),
            peers: Peers::default(),
            host: HostMemory::default(),
            counts: Counts::default(),
            finished: Clock::default(),
            ticks: 0,
            memory: Memory::default(),
            machine: Machine::default(),
        }
    }

    pub fn device(&self, ordinal: i32) -> Result<usize> {
        require!(
            (ordinal as usize) < self.settings.devices,
            Misuse,
            "there is no device {ordinal}"
        );
        Ok(ordinal as usize)
    }

    pub fn context(&self, context: usize) -> Result<usize> {
        let held = self.holders.get(context).is_some_and(|&holders| holders > 0);
        require!(held, Misuse, "no context is current, or it was released");
        Ok(context)
    }

    pub fn retain(&mut self, device: usize) {
        self.holders[device] += 1;
    }

    pub fn release(&mut self, device: usize) -> Result {
        self.context(device)?;
        self.holders[device] -= 1;
        let leaked = if self.holders[device] == 0 { self.memory.used(device) } else { 0 };
        require!(leaked == 0, Misuse, "{leaked} bytes were never freed");
        let Some(path) = &self.settings.counts else { return Ok(()) };
        std::fs::write(path, self.counts.to_string())
            .map_err(|error| Kind::Misuse.because(format_args!("{}: {error}", path.display())))
    }

    fn begin(&mut self, current: usize, stream: usize) -> Result<Operation> {
        let clock = self.streams.get(current, stream)?;
        self.ticks += 1;
        self.counts.work(stream);
        clock.merge(&self.finished);
        clock.note(stream, self.ticks);
        Ok(Operation { device: current, stream, tick: self.ticks, after: clock.clone() })
    }

    pub fn synchronize(&mut self, current: usize, stream: usize) -> Result {
        self.finished.merge(self.streams.get(current, stream)?);
        self.counts.wait(stream);
        self.host.end_uploads(&self.finished)
    }

    pub fn record(&mut self, current: usize, event: usize, stream: usize) -> Result {
        self.events.get(current, event)?.clone_from(self.streams.get(current, stream)?);
        Ok(())
    }

    pub fn wait(&mut self, current: usize, stream: usize, event: usize) -> Result {
        self.streams.get(current, stream)?.merge(&self.events.of_any_device(event)?.1);
        Ok(())
    }

    /// What precedes an allocation or a release: in a stream's order, or else at once.
    fn pool_order(&mut self, current: usize, stream: Option<usize>) -> Result<Clock> {
        let Some(stream) = stream else { return Ok(self.finished.clone()) };
        require!(self.settings.has_pool(current), Misuse, "device {current} has no memory pool");
        Ok(self.begin(current, stream)?.after)
    }

    pub fn allocate(&mut self, current: usize, stream: Option<usize>, bytes: usize) -> Result<u64> {
        let ready = self.pool_order(current, stream)?;
        let left = self.settings.memory - self.memory.used(current);
        require!(bytes <= left, OutOfMemory, "out of memory");
        self.memory.allocate(current, bytes, ready)
    }

    pub fn free(&mut self, current: usize, stream: Option<usize>, address: u64) -> Result {
        let after = self.pool_order(current, stream)?;
        self.memory.free(current, address, &after)
    }

    pub fn upload(&mut self, current: usize, stream: usize, to: u64, words: &[u32]) -> Result {
        let copy = self.begin(current, stream)?;
        if !self.host.start_upload(&copy, words) {
            // A copy from ordinary memory may wait for the stream.
            self.counts.wait(stream);
        }
        if self.settings.count_only {
            return Ok(());
        }
        self.memory.open(&copy, current, to, true)?.write(&copy, to, words)
    }

    pub fn download(
        &mut self,
        current: usize,
        stream: usize,
        from: u64,
        words: usize,
    ) -> Result<Cow<'_, [u32]>> {
        let copy = self.begin(current, stream)?;
        self.counts.wait(stream);
        if self.settings.count_only {
            return Ok(vec![0; words].into());
        }
        self.memory.open(&copy, current, from, false)?.read(&copy, from, words).map(Cow::from)
    }

    /// Each end is a device, and an address on it.
    pub fn copy(
        &mut self,
        current: usize,
        stream: usize,
        [to, from]: [(usize, u64); 2],
        words: usize,
    ) -> Result {
        let copy = self.begin(current, stream)?;
        if to.0 != from.0 {
            let reaches =
                |owner| owner == current || self.peers.reaches(&self.settings, [current, owner]);
            self.counts.copies_through_host += u64::from(!(reaches(to.0) && reaches(from.0)));
            self.counts.peer_copies += 1;
            self.counts.peer_bytes += (words * WORD) as u64;
        }
        if self.settings.count_only {
            return Ok(());
        }
        let source = self.memory.open(&copy, from.0, from.1, false)?;
        let words = source.read(&copy, from.1, words)?.to_vec();
        self.memory.open(&copy, to.0, to.1, true)?.write(&copy, to.1, &words)
    }

    pub fn load(&mut self, current: usize, text: &str) -> Result<usize> {
        let functions = ptx::parse(text)?.into_iter();
        let handles = functions.map(|function| self.functions.add(current, function)).collect();
        Ok(self.modules.add(current, handles))
    }

    pub fn unload(&mut self, current: usize, module: usize) -> Result {
        for &function in self.modules.get(current, module)?.iter() {
            self.functions.destroy(current, function)?;
        }
        self.modules.destroy(current, module)
    }

    pub fn function(&mut self, current: usize, module: usize, name: &str) -> Result<usize> {
        for &function in self.modules.get(current, module)?.iter() {
            if self.functions.get(current, function)?.name == name {
                return Ok(function);
            }
        }
        Err(Kind::Misuse.because(format_args!("the module has no kernel {name}")))
    }

    pub fn launch(
        &mut self,
        current: usize,
        stream: usize,
        function: usize,
        shape: Shape,
        arguments: &[u32],
    ) -> Result {
        let Shape { grid: [blocks, 1, 1], block: [threads, 1, 1], dynamic_shared_bytes: 0 } = shape
        else {
            let beyond = "a launch in several dimensions, or with dynamic shared memory";
            return Err(Kind::LaunchSize.because(beyond));
        };
        let operation = &self.begin(current, stream)?;
        let function = &*self.functions.get(current, function)?;
        self.counts.launches += 1;
        if self.settings.count_only {
            return Ok(());
        }
        let mut flipped = 0;
        if let Some(defect) = &mut self.settings.defect
            && (defect.device, &defect.kernel) == (current, &function.name)
        {
            flipped = u32::from(defect.after == 0);
            defect.after = defect.after.saturating_sub(1);
        }
        let (blocks, threads) = (blocks as usize, threads as usize);
        let launch = Launch { function, operation, blocks, threads, arguments, flipped };
        self.machine.run(&launch, &mut self.memory).map_err(|trap| trap.within(&function.name))
    }
}
