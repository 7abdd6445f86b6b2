//! Each trap is sprung by one fault, beside a run without the fault that springs none.

use crate::driver::{Driver, Shape};
use crate::order::Clock;
use crate::settings::Settings;
use crate::trap::{Kind, Result};

/// Reverses a block's words through shared memory.
const REVERSE: &str = "
.version 8.0
.target sm_75
.address_size 64
.visible .entry reverse(.param .u64 from, .param .u64 to)
.maxntid 64, 1, 1
{
    .reg .pred %p<2>;
    .reg .b32 %r<4>;
    .reg .b64 %rd<6>;
    .shared .align 4 .b8 tile[256];
    ld.param.u64 %rd0, [from];
    ld.param.u64 %rd1, [to];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %rd2, %r0, 4;
    add.s64 %rd0, %rd0, %rd2;
    ld.global.u32 %r1, [%rd0];
    xor.b64 %rd3, %rd2, 252;
    st.shared.u32 [%rd3], %r1;
    bar.sync 0;
    ld.shared.u32 %r1, [%rd2];
    add.s64 %rd1, %rd1, %rd2;
    st.global.u32 [%rd1], %r1;
$end:
    ret;
}";

const WORDS: usize = 64;

/// Two devices with a stream each, whose handles are the devices' numbers.
struct Fixture {
    driver: Driver,
    /// On device 0: the numbers up to [`WORDS`], and room for as many.
    input: u64,
    output: u64,
}

impl Fixture {
    fn new() -> Self {
        let mut driver =
            Driver::new(Settings { devices: 2, memory: 1 << 20, ..Settings::default() });
        for device in 0..2 {
            driver.retain(device);
            driver.streams.add(device, Clock::default());
        }
        let [input, output] = [(); 2].map(|()| driver.allocate(0, Some(0), 4 * WORDS).unwrap());
        driver.upload(0, 0, input, &Vec::from_iter(0..WORDS as u32)).unwrap();
        Self { driver, input, output }
    }

    fn launch(&mut self, ptx: &str, [blocks, threads]: [u32; 2], arguments: &[u64]) -> Result {
        let module = self.driver.load(0, ptx)?;
        let function = self.driver.function(0, module, "reverse")?;
        let shape = Shape { grid: [blocks, 1, 1], block: [threads, 1, 1], dynamic_shared_bytes: 0 };
        let words: Vec<u32> =
            arguments.iter().flat_map(|&a| [a as u32, (a >> 32) as u32]).collect();
        self.driver.launch(0, 0, function, shape, &words)
    }

    /// Makes one device's stream follow the other's.
    fn follow(&mut self, device: usize) {
        let other = 1 - device;
        let event = self.driver.events.add(other, Clock::default());
        self.driver.record(other, event, other).unwrap();
        self.driver.wait(device, device, event).unwrap();
    }

    fn copy_to_second_device(&mut self) -> Result {
        let to = self.driver.allocate(1, Some(1), 4 * WORDS)?;
        self.driver.copy(1, 1, [(1, to), (0, self.input)], WORDS)
    }
}

/// The kernel's output, with `old` replaced by `new` in its text.
fn edited(old: &str, new: &str) -> Result<Vec<u32>> {
    assert!(REVERSE.contains(old), "{old}");
    let mut fixture = Fixture::new();
    fixture.launch(&REVERSE.replace(old, new), [1, 64], &[fixture.input, fixture.output])?;
    Ok(fixture.driver.download(0, 0, fixture.output, WORDS)?.to_vec())
}

#[track_caller]
fn traps<T>(outcome: Result<T>, kind: Kind, words: &str) {
    let trap = outcome.err().expect("a trap");
    assert!(trap.kind == kind && trap.message.contains(words), "{trap:?}");
}

#[test]
fn a_correct_kernel_runs() {
    assert_eq!(edited("ret", "ret").unwrap(), Vec::from_iter((0..WORDS as u32).rev()));
}

#[test]
fn threads_that_diverge_join_again_at_a_shuffle() {
    // Odd threads take a detour that lies after the shuffle. Then each reads its neighbour's word.
    let detour = "and.b32 %r2, %r0, 1; setp.eq.s32 %p0, %r2, 1; @%p0 bra $odd;
        $swap: xor.b32 %r2, %r0, 1; shfl.sync.idx.b32 %r1|%p1, %r1, %r2, 31, -1;
        st.global.u32 [%rd1], %r1; ret;
        $odd: add.s32 %r1, %r1, 100; bra $swap;";
    assert_eq!(edited("st.global.u32 [%rd1], %r1;", detour).unwrap()[..4], [162, 63, 160, 61]);
}

#[test]
fn an_access_out_of_bounds() {
    traps(edited("[%rd0]", "[%rd0+4]"), Kind::OutOfBounds, "at 256 of an allocation of 256");
    traps(edited("[%rd0]", "[%rd0+-4]"), Kind::OutOfBounds, "at -4");
    traps(edited("[%rd1]", "[%rd1+4]"), Kind::OutOfBounds, "st.global");
    traps(edited("[%rd3]", "[%rd3+4]"), Kind::OutOfBounds, "shared memory");
    let mut fixture = Fixture::new();
    traps(
        fixture.driver.download(0, 0, fixture.input + 4, WORDS),
        Kind::OutOfBounds,
        "256 bytes at 4",
    );
    fixture.driver.free(0, Some(0), fixture.input).unwrap();
    traps(fixture.driver.download(0, 0, fixture.input, 1), Kind::OutOfBounds, "freed");
}

#[test]
fn a_misaligned_access() {
    let four = "ld.global.v4.u32 {%r1, %r2, %r3, %r3}";
    traps(edited("ld.global.u32 %r1", four), Kind::Misaligned, "multiple of 16");
    traps(edited("[%rd3]", "[%rd3+2]"), Kind::Misaligned, "multiple of 4");
}

#[test]
fn a_read_of_unwritten_memory() {
    traps(edited("[from]", "[to]"), Kind::Unwritten, "ld.global");
    traps(edited("st.shared.u32 [%rd3], %r1;", ""), Kind::Unwritten, "ld.shared");
    traps(edited("st.global.u32 [%rd1], %r1;", ""), Kind::Unwritten, "word 0");
}

#[test]
fn a_missing_barrier() {
    // The first warp finds nothing written yet; within a warp the write came first by luck.
    traps(edited("bar.sync 0;", ""), Kind::Unwritten, "ld.shared");
    let within_warps = "xor.b64 %rd3, %rd2, 4; st.shared.u32 [%rd3], %r1;";
    let across = "xor.b64 %rd3, %rd2, 252;\n    st.shared.u32 [%rd3], %r1;\n    bar.sync 0;";
    traps(edited(across, within_warps), Kind::Race, "no barrier since thread 1 wrote");
    let refill = "$end: xor.b64 %rd3, %rd2, 4; st.shared.u32 [%rd3], %r1;";
    traps(edited("$end:", refill), Kind::Race, "no barrier since another thread read");
    edited("$end:", &refill.replace("$end:", "bar.sync 0;")).unwrap();
}

#[test]
fn a_barrier_removed_from_the_shipped_ptx() {
    let run = |ptx: &str| {
        let mut fixture = Fixture::new();
        let segment = [fixture.input as u32, (fixture.input >> 32) as u32, 0, WORDS as u32];
        let table = fixture.driver.allocate(0, Some(0), size_of_val(&segment))?;
        fixture.driver.upload(0, 0, table, &segment)?;
        fixture.launch(&ptx.replace("digest(", "reverse("), [1, 256], &[table, fixture.output])
    };
    let shipped = include_str!("../../../kernels/cuda/ptx/digest.ptx");
    run(shipped).unwrap();
    traps(run(&shipped.replace("bar.sync \t0;", "")), Kind::Unwritten, "ld.shared");
}

#[test]
fn a_barrier_or_shuffle_that_some_threads_skip() {
    let skip =
        |from: u32, then: &str| format!("setp.ge.u32 %p0, %r0, {from}; @%p0 bra $end; {then}");
    traps(edited("bar.sync 0;", &skip(32, "bar.sync 0;")), Kind::Divergence, "warps 0 and 1");
    traps(edited("bar.sync 0;", &skip(8, "bar.sync 0;")), Kind::Divergence, "never reach `bar");
    let shuffle = skip(8, "shfl.sync.idx.b32 %r1|%p1, %r1, 0, 31, -1;");
    traps(edited("bar.sync 0;", &shuffle), Kind::Divergence, "never reach `shfl");
}

#[test]
fn a_race_in_global_memory() {
    let mut fixture = Fixture::new();
    traps(
        fixture.launch(REVERSE, [2, 64], &[fixture.input, fixture.output]),
        Kind::Race,
        "written twice",
    );
    traps(edited("$end:", "ld.global.u32 %r1, [%rd1];"), Kind::Race, "in one launch");
}

#[test]
fn another_devices_memory() {
    let mut fixture = Fixture::new();
    let foreign = fixture.driver.allocate(1, Some(1), 4 * WORDS).unwrap();
    traps(
        fixture.launch(REVERSE, [1, 64], &[fixture.input, foreign]),
        Kind::OtherDevice,
        "of device 1",
    );
    let hidden = REVERSE.replace("ld.param.u64 %rd1, [to]", &format!("mov.u64 %rd1, {foreign}"));
    traps(fixture.launch(&hidden, [1, 64], &[fixture.input, 0]), Kind::OtherDevice, "st.global");
    let not_as_peers = [(0, foreign), (0, fixture.input)];
    traps(fixture.driver.copy(0, 0, not_as_peers, WORDS), Kind::OtherDevice, "of device 1");
    traps(fixture.driver.synchronize(0, 1), Kind::OtherDevice, "a handle of device 1");
}

#[test]
fn streams_that_do_not_wait_for_each_other() {
    let mut fixture = Fixture::new();
    traps(fixture.copy_to_second_device(), Kind::Unordered, "without waiting");
    fixture.follow(1);
    fixture.copy_to_second_device().unwrap();
    traps(fixture.driver.free(0, Some(0), fixture.input), Kind::Unordered, "freed while in use");
    fixture.follow(0);
    traps(fixture.driver.free(0, None, fixture.input), Kind::Unordered, "freed while in use");
    fixture.driver.free(0, Some(0), fixture.input).unwrap();
}

#[test]
fn wrong_arguments() {
    let mut fixture = Fixture::new();
    let (input, output) = (fixture.input, fixture.output);
    traps(
        fixture.launch(REVERSE, [1, 64], &[input]),
        Kind::Arguments,
        "8 bytes of arguments for 16",
    );
    traps(fixture.launch(REVERSE, [1, 64], &[input, output, 64]), Kind::Arguments, "24 bytes");
    traps(fixture.launch(REVERSE, [1, 64], &[input, 64]), Kind::Arguments, "the pointer at byte 8");
}

#[test]
fn a_launch_past_cudas_limits() {
    let mut fixture = Fixture::new();
    let arguments = [fixture.input, fixture.output];
    for (shape, words) in
        [([0, 64], "0 blocks"), ([1 << 31, 64], "2147483648 blocks"), ([1, 0], "0 threads")]
    {
        traps(fixture.launch(REVERSE, shape, &arguments), Kind::LaunchSize, words);
    }
    traps(fixture.launch(REVERSE, [1, 65], &arguments), Kind::LaunchSize, "of 64 allowed");
    let unbounded = REVERSE.replace(".maxntid 64, 1, 1", "");
    traps(fixture.launch(&unbounded, [1, 1025], &arguments), Kind::LaunchSize, "of 1024 allowed");
    traps(edited("tile[256]", "tile[49156]"), Kind::LaunchSize, "shared memory");
}

#[test]
fn an_opcode_off_the_list() {
    let with = |opcode: &str| edited("$end:", &format!("{opcode} %r1, %r1, %r1;"));
    with("add.rn.f32").unwrap();
    let inexact = ["add.f32", "mul.f32", "add.rn.ftz.f32", "div.approx.f32", "div.full.f32"];
    let others = ["ex2.approx.f32", "max.f32", "atom.global.add.f32", "red.global.add.f32"];
    for opcode in inexact.into_iter().chain(others).chain(["ld.local.u32"]) {
        traps(with(opcode), Kind::Ptx, &format!("{opcode} is not an allowed opcode"));
    }
}

#[test]
fn memory_that_runs_out_or_is_never_freed() {
    let mut fixture = Fixture::new();
    traps(fixture.driver.allocate(0, Some(0), 1 << 20), Kind::OutOfMemory, "out of memory");
    fixture.driver.release(1).unwrap();
    traps(fixture.driver.release(0), Kind::Misuse, "512 bytes were never freed");
}

#[test]
fn locked_host_memory_that_changes_before_its_copy_has_ended() {
    let mut fixture = Fixture::new();
    let host = fixture.driver.host.allocate(1);
    let upload = |fixture: &mut Fixture, to| {
        // SAFETY: the driver keeps this one word allocated.
        fixture.driver.upload(0, 0, to, &unsafe { &*host.cast::<[u32; 1]>() }[..])
    };
    let output = fixture.output;
    upload(&mut fixture, output).unwrap();
    fixture.driver.synchronize(0, 0).unwrap();
    upload(&mut fixture, output + 4).unwrap();
    // SAFETY: as above.
    unsafe { host.write(7) };
    traps(fixture.driver.synchronize(0, 0), Kind::Unordered, "host memory is changed");
    upload(&mut fixture, output + 8).unwrap();
    traps(fixture.driver.host.free(host.addr()), Kind::Unordered, "host memory is freed");
}

#[test]
fn a_copy_with_ordinary_host_memory_counts_as_one_wait() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.driver.counts.host_syncs, 1);
    fixture.driver.download(0, 0, fixture.input, WORDS).unwrap();
    fixture.driver.synchronize(0, 0).unwrap();
    assert_eq!(fixture.driver.counts.host_syncs, 2);
}

#[test]
fn pool_memory_goes_through_the_host_until_the_pool_gives_access() {
    let mut fixture = Fixture::new();
    fixture.follow(1);
    fixture.driver.peers.enable_context(&fixture.driver.settings, [1, 0]).unwrap();
    fixture.copy_to_second_device().unwrap();
    fixture.driver.peers.enable_pool(&fixture.driver.settings, [1, 0]).unwrap();
    fixture.copy_to_second_device().unwrap();
    assert_eq!(
        (fixture.driver.counts.peer_copies, fixture.driver.counts.copies_through_host),
        (2, 1)
    );
    let apart = Settings { peers: 1, ..Settings::default() };
    traps(fixture.driver.peers.enable_context(&apart, [0, 1]), Kind::Misuse, "cannot be peers");
}
