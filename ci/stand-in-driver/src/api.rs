//! The functions of `cuda.h` that the host calls. A handle is an index plus one, so never null.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::driver::{Driver, Shape};
use crate::memory::WORD;
use crate::order::Clock;
use crate::settings::Settings;
use crate::trap::{Kind, Result, Trap, require};

/// The host does not count a device whose name contains "emulator" as a GPU, and reports show the
/// name.
const NAME: &CStr = c"PTX emulator, not a GPU";

#[derive(Clone, Copy, Default)]
#[repr(transparent)]
struct Handle(usize);

impl Handle {
    fn new(index: usize) -> Self {
        Self(index + 1)
    }

    fn index(self) -> usize {
        self.0.wrapping_sub(1)
    }
}

struct Process {
    driver: Driver,
    started: bool,
    /// The first fault. Every later call fails with it, so that none can be ignored.
    fault: Option<Trap>,
}

static PROCESS: LazyLock<Mutex<Process>> = LazyLock::new(|| {
    let driver = Driver::new(Settings::from_environment());
    Mutex::new(Process { driver, started: false, fault: None })
});

thread_local! {
    static CURRENT: Cell<Handle> = const { Cell::new(Handle(0)) };
    /// The message for the thread's last failure. It is leaked, since the host may keep it.
    static FAILURE: Cell<&'static CStr> = const { Cell::new(c"no error") };
}

fn call(body: impl FnOnce(&mut Process) -> Result) -> u32 {
    let process = &mut *PROCESS.lock().unwrap_or_else(PoisonError::into_inner);
    let Err(trap) = process.fault.clone().map_or_else(|| body(process), Err) else { return 0 };
    if trap.kind.is_fault() && process.fault.is_none() {
        eprintln!("stand-in driver: trap ({:?}): {}", trap.kind, trap.message);
        process.fault = Some(trap.clone());
    }
    FAILURE.set(Box::leak(CString::new(trap.message).unwrap_or_default().into_boxed_c_str()));
    trap.kind.code()
}

fn started(body: impl FnOnce(&mut Driver) -> Result) -> u32 {
    call(|process| {
        require!(process.started, Misuse, "cuInit was not called");
        body(&mut process.driver)
    })
}

fn in_context(body: impl FnOnce(&mut Driver, usize) -> Result) -> u32 {
    started(|driver| body(driver, driver.context(CURRENT.get().index())?))
}

fn words(bytes: usize) -> Result<usize> {
    require!(bytes.is_multiple_of(WORD), Misaligned, "{bytes} bytes are not whole words");
    Ok(bytes / WORD)
}

/// Exports each function under its name. Its pointers must be what `cuda.h` asks for.
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unsafe_op_in_unsafe_fn, clippy::too_many_arguments)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 $body
    )*};
}

export! {
    fn cuGetErrorString(_error: u32, text: &mut *const c_char) {
        *text = FAILURE.get().as_ptr();
        0
    }

    fn cuDriverGetVersion(version: &mut i32) {
        *version = PROCESS.lock().unwrap_or_else(PoisonError::into_inner).driver.settings.version;
        0
    }

    fn cuInit(_flags: u32) {
        call(|process| {
            require!(process.driver.settings.devices > 0, NoDevice, "no device");
            process.started = true;
            Ok(())
        })
    }

    fn cuDeviceGetCount(count: *mut i32) {
        started(|driver| Ok(driver.settings.devices).map(|devices| *count = devices as i32))
    }

    fn cuDeviceGet(device: *mut i32, ordinal: i32) {
        started(|driver| driver.device(ordinal).map(|_| *device = ordinal))
    }

    fn cuDeviceGetName(name: *mut c_char, room: i32, device: i32) {
        started(|driver| {
            require!(room as usize > NAME.count_bytes(), Misuse, "no room for the name");
            driver.device(device).map(|_| name.copy_from(NAME.as_ptr(), NAME.count_bytes() + 1))
        })
    }

    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) {
        started(|driver| {
            let device = driver.device(device)?;
            *value = match attribute {
                16 => driver.settings.multiprocessors(device),
                75 => driver.settings.capability / 10,
                76 => driver.settings.capability % 10,
                115 => driver.settings.has_pool(device).into(),
                _ => return Err(Kind::Misuse.because(format_args!("attribute {attribute}"))),
            };
            Ok(())
        })
    }

    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) {
        started(|driver| {
            *context = Handle::new(driver.device(device)?);
            driver.retain(device as usize);
            Ok(())
        })
    }

    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        started(|driver| driver.release(device as usize))
    }

    fn cuCtxSetCurrent(context: Handle) {
        started(|driver| driver.context(context.index()).map(|_| CURRENT.set(context)))
    }

    fn cuDeviceGetMemPool(pool: *mut Handle, device: i32) {
        started(|driver| {
            let device = driver.device(device)?;
            require!(driver.settings.has_pool(device), Misuse, "device {device} has no memory pool");
            *pool = Handle::new(device);
            Ok(())
        })
    }

    fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, _value: &u64) {
        started(|driver| {
            require!(attribute == 4, Misuse, "attribute {attribute} is not the release threshold");
            driver.device(pool.index() as i32).map(drop)
        })
    }

    fn cuMemPoolSetAccess(pool: Handle, access: &[i32; 3], count: usize) {
        started(|driver| {
            let [kind, device, flags] = *access;
            require!((count, kind, flags) == (1, 1, 3), Misuse, "not one device's right to write");
            let pair = [driver.device(device)?, driver.device(pool.index() as i32)?];
            driver.peers.enable_pool(&driver.settings, pair)
        })
    }

    fn cuDeviceCanAccessPeer(possible: *mut i32, device: i32, peer: i32) {
        started(|driver| {
            let pair = [driver.device(device)?, driver.device(peer)?];
            *possible = driver.settings.are_peers(pair).into();
            Ok(())
        })
    }

    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) {
        in_context(|driver, current| {
            require!(flags == 0, Misuse, "the flags are not 0");
            let pair = [current, driver.context(peer.index())?];
            driver.peers.enable_context(&driver.settings, pair)
        })
    }

    fn cuMemHostAlloc(address: *mut *mut u32, bytes: usize, _flags: u32) {
        in_context(|driver, _| words(bytes).map(|words| *address = driver.host.allocate(words)))
    }

    fn cuMemFreeHost(address: usize) {
        in_context(|driver, _| driver.host.free(address))
    }

    fn cuStreamCreate(stream: *mut Handle, _flags: u32) {
        in_context(|driver, current| {
            *stream = Handle::new(driver.streams.add(current, Clock::default()));
            Ok(())
        })
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        in_context(|driver, current| driver.streams.destroy(current, stream.index()))
    }

    fn cuStreamSynchronize(stream: Handle) {
        in_context(|driver, current| driver.synchronize(current, stream.index()))
    }

    fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) {
        in_context(|driver, current| driver.wait(current, stream.index(), event.index()))
    }

    fn cuEventCreate(event: *mut Handle, _flags: u32) {
        in_context(|driver, current| {
            *event = Handle::new(driver.events.add(current, Clock::default()));
            Ok(())
        })
    }

    fn cuEventRecord(event: Handle, stream: Handle) {
        in_context(|driver, current| driver.record(current, event.index(), stream.index()))
    }

    fn cuEventDestroy_v2(event: Handle) {
        in_context(|driver, current| driver.events.destroy(current, event.index()))
    }

    fn cuMemAlloc_v2(address: *mut u64, bytes: usize) {
        in_context(|driver, current| driver.allocate(current, None, bytes).map(|at| *address = at))
    }

    fn cuMemAllocAsync(address: *mut u64, bytes: usize, stream: Handle) {
        in_context(|driver, current| {
            driver.allocate(current, Some(stream.index()), bytes).map(|at| *address = at)
        })
    }

    fn cuMemFree_v2(address: u64) {
        in_context(|driver, current| driver.free(current, None, address))
    }

    fn cuMemFreeAsync(address: u64, stream: Handle) {
        in_context(|driver, current| driver.free(current, Some(stream.index()), address))
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u32, bytes: usize, stream: Handle) {
        in_context(|driver, current| {
            let values = std::slice::from_raw_parts(from, words(bytes)?);
            driver.upload(current, stream.index(), to, values)
        })
    }

    fn cuMemcpyDtoHAsync_v2(to: *mut u32, from: u64, bytes: usize, stream: Handle) {
        in_context(|driver, current| {
            let values = driver.download(current, stream.index(), from, words(bytes)?);
            values.map(|values| to.copy_from(values.as_ptr(), values.len()))
        })
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) {
        in_context(|driver, current| {
            driver.copy(current, stream.index(), [(current, to), (current, from)], words(bytes)?)
        })
    }

    fn cuMemcpyPeerAsync(
        to: u64, to_context: Handle, from: u64, from_context: Handle, bytes: usize, stream: Handle
    ) {
        in_context(|driver, current| {
            let ends = [(to_context.index(), to), (from_context.index(), from)];
            driver.copy(current, stream.index(), ends, words(bytes)?)
        })
    }

    fn cuModuleLoadDataEx(
        module: *mut Handle, image: *const c_char, count: u32, options: &[u32; 2],
        values: &[*mut u8; 2]
    ) {
        in_context(|driver, current| {
            require!(count == 2 && *options == [5, 6], Misuse, "options other than the error log");
            if let Some(log) = &driver.settings.jit_error {
                values[0].copy_from(log.as_ptr(), log.len().min(values[1].addr()));
                return Err(Kind::Compiler.because("a PTX JIT compilation failed"));
            }
            let text = CStr::from_ptr(image).to_string_lossy();
            driver.load(current, &text).map(|index| *module = Handle::new(index))
        })
    }

    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) {
        in_context(|driver, current| {
            let name = CStr::from_ptr(name).to_string_lossy();
            driver.function(current, module.index(), &name).map(|at| *function = Handle::new(at))
        })
    }

    fn cuModuleUnload(module: Handle) {
        in_context(|driver, current| driver.unload(current, module.index()))
    }

    fn cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, dynamic_shared_bytes: u32, stream: Handle, pointers: usize,
        extra: Option<&[*const u32; 5]>
    ) {
        in_context(|driver, current| {
            // A list of pointers has no sizes to check, so only a buffer and its size are taken.
            let keys = |extra: &&[*const u32; 5]| [0, 2, 4].map(|at| extra[at].addr()) == [1, 2, 0];
            let extra = extra.filter(keys).filter(|_| pointers == 0);
            let extra = extra.ok_or_else(|| Kind::Arguments.because("arguments of unknown size"))?;
            let arguments = std::slice::from_raw_parts(extra[1], words(*extra[3].cast())?);
            let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
            let shape = Shape { grid, block, dynamic_shared_bytes };
            driver.launch(current, stream.index(), function.index(), shape, arguments)
        })
    }
}
