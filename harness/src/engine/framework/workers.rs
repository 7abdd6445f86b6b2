//! The worker processes, and the line on loopback that leads to them.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::Framework;
use super::sources::SOURCES;
use super::wire::Frame;
use crate::devices::{DeviceChoice, USUAL_PYTHON};
use crate::engine::EngineOptions;
use crate::support::process::{Scratch, Tree, WaitResult};
use crate::{Error, Result};

const USUAL_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a wait for the line looks at the processes and the clock.
const GLANCE: Duration = Duration::from_millis(100);
/// How long processes that have dropped the line get to say why.
const LAST_WORDS: Duration = Duration::from_secs(5);
/// The worker's exit status where the framework is absent.
const NOT_INSTALLED: i32 = 78;

pub struct Workers {
    /// How many processes there are, on all machines.
    pub count: usize,
    framework: Framework,
    timeout: Duration,
    /// It is dropped first, so that no worker sees its line or its folder go.
    tree: Tree,
    line: TcpStream,
    has_failed: bool,
    _scratch: Scratch,
}

impl Workers {
    pub fn start(framework: Framework, options: &EngineOptions, processes: usize) -> Result<Self> {
        let (name, timeout) = (framework.name(), options.timeout.unwrap_or(USUAL_TIMEOUT));
        let python = options.python.as_deref().unwrap_or(Path::new(USUAL_PYTHON));
        let (scratch, door) = (Scratch::new()?, Door::open().map_err(no_line)?);
        let mut command = Command::new(python);
        command.arg(scratch.unpack("python", SOURCES)?).arg(name);
        command.arg(processes.to_string()).args(&options.torchrun);
        command.env("REPLICHECK_LINE", format!("{} {}", door.port, door.secret));
        // What the frameworks leave in the temporary folder then goes with ours.
        command.env("TMPDIR", scratch.path());
        // NVIDIA's containers set it, and in older PyTorch it wins over `allow_tf32 = False`.
        command.env_remove("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE");
        if options.device == DeviceChoice::Cpu {
            command.env("CUDA_VISIBLE_DEVICES", "");
        }
        let mut tree = Tree::spawn(command).map_err(|error| {
            error.reworded(|message| {
                format!(
                    "{message}. Give `--python` an interpreter on which `pip install {}` has been run",
                    framework.requirements()
                )
            })
        })?;
        let mut admitted = None;
        let ending = tree.wait(Some(timeout), || {
            admitted = door.admit().ok();
            admitted.is_some()
        });
        match (admitted, ending) {
            (Some((line, count)), _) => Ok(Self {
                count,
                framework,
                timeout,
                tree,
                line,
                has_failed: false,
                _scratch: scratch,
            }),
            (_, WaitResult::Exited(status)) if status.code() == Some(NOT_INSTALLED) => {
                let python = python.to_string_lossy();
                Err(Error::unavailable(format!(
                    "`{python}` has no {name}. Name an interpreter that has it with `--python`, or install it:\n  {} -m pip install {}",
                    shlex::try_quote(&python).unwrap_or_default(),
                    framework.requirements()
                )))
            }
            _ => Err(tree.failure(format!("the {name} worker {ending} while starting"))),
        }
    }

    /// Gives the first processes a request each, and waits for their answers.
    pub fn ask(&mut self, requests: &[Frame]) -> Result<Vec<Frame>> {
        let name = self.framework.name();
        if self.has_failed {
            return Err(Error::unavailable(format!(
                "the {name} worker has failed earlier in this run"
            )));
        }
        let deadline = Instant::now().checked_add(self.timeout);
        let mut line = Watched { line: &self.line, tree: &mut self.tree, deadline };
        line.exchange(requests).map_err(|error| {
            self.has_failed = true;
            let what = match error.kind() {
                ErrorKind::TimedOut => {
                    format!("gave no answer in {:?}, which `--timeout` can extend", self.timeout)
                }
                _ => match self.tree.wait(Some(LAST_WORDS), || false) {
                    ending @ WaitResult::Exited(_) => ending.to_string(),
                    _ => format!("dropped the line ({error})"),
                },
            };
            self.tree.failure(format!("the {name} worker {what}"))
        })
    }
}

fn no_line(error: io::Error) -> Error {
    Error::unavailable(format!("no port on loopback can be opened for the worker: {error}"))
}

/// A port that any user of the machine can reach, and a secret that only the worker is told.
struct Door {
    listener: TcpListener,
    port: u16,
    secret: String,
}

impl Door {
    fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let secret = (0..2).map(|half| format!("{:016x}", RandomState::new().hash_one(half)));
        Ok(Self { port: listener.local_addr()?.port(), listener, secret: secret.collect() })
    }

    /// The line and the number of processes, if the worker is at the door.
    fn admit(&self) -> io::Result<(TcpStream, usize)> {
        let (mut line, _) = self.listener.accept()?;
        line.set_nonblocking(false)?;
        line.set_read_timeout(Some(LAST_WORDS))?;
        let mut said = vec![0; self.secret.len()];
        line.read_exact(&mut said)?;
        if said != self.secret.as_bytes() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let count = number(&mut line)?;
        line.set_read_timeout(Some(GLANCE))?;
        line.set_write_timeout(Some(GLANCE))?;
        line.set_nodelay(true)?;
        Ok((line, count as usize))
    }
}

fn number(reader: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// The line, for as long as the processes live and the time lasts.
struct Watched<'a> {
    line: &'a TcpStream,
    tree: &'a mut Tree,
    deadline: Option<Instant>,
}

impl Watched<'_> {
    fn exchange(&mut self, requests: &[Frame]) -> io::Result<Vec<Frame>> {
        let mut out = io::BufWriter::with_capacity(1 << 16, &mut *self);
        out.write_all(&(requests.len() as u64).to_le_bytes())?;
        for frame in requests {
            out.write_all(&(frame.len() as u64).to_le_bytes())?;
            out.write_all(frame)?;
        }
        out.into_inner()?;
        let answer = |line: &mut Self| {
            let mut frame = vec![0; number(line)? as usize];
            line.read_exact(&mut frame).map(|()| frame)
        };
        (0..number(self)?).map(|_| answer(self)).collect()
    }

    fn patiently(
        &mut self,
        mut attempt: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match attempt(self.line) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
                done => return done,
            }
            if self.tree.status().is_some() {
                return Err(ErrorKind::BrokenPipe.into());
            }
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Watched<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.patiently(|mut line| line.read(bytes))
    }
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|mut line| line.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
