//! The worker processes, and the loopback connection to them.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use super::Framework;
use super::wire::Frame;
use crate::devices::{DeviceChoice, default_python};
use crate::engine::EngineOptions;
use crate::support::process::{Scratch, Tree, WaitResult};
use crate::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a blocked read or write checks the processes and the deadline.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long processes have to exit and print an error, after they close the connection.
const EXIT_GRACE: Duration = Duration::from_secs(5);

pub struct Workers {
    /// How many processes there are, on all machines.
    pub count: usize,
    framework: Framework,
    timeout: Duration,
    /// It is dropped first, so that no worker loses its connection or its folder.
    tree: Tree,
    stream: TcpStream,
    has_failed: bool,
    _scratch: Scratch,
}

impl Workers {
    pub fn start(framework: Framework, options: &EngineOptions, processes: usize) -> Result<Self> {
        let (name, timeout) = (framework.name(), options.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let python = &options.python.clone().unwrap_or_else(default_python);
        let (scratch, listener) = (Scratch::new()?, Listener::open().map_err(cannot_listen)?);
        let mut command = Command::new(python);
        command.arg(scratch.unpack(&["worker", "graph"])?).arg(name);
        command.arg(processes.to_string()).args(&options.torchrun);
        command.env("REPLICHECK_CONNECTION", format!("{} {}", listener.port, listener.secret));
        // The frameworks' temporary files are then deleted with ours.
        command.env("TMPDIR", scratch.path());
        // NVIDIA's containers set it, and in older PyTorch it wins over `allow_tf32 = False`.
        command.env_remove("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE");
        if options.device == DeviceChoice::Cpu {
            command.env("CUDA_VISIBLE_DEVICES", "");
        }
        let mut tree = framework.spawn(command)?;
        let mut accepted = None;
        let ending = tree.wait(Some(timeout), || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        match (accepted, ending) {
            (Some((stream, count)), _) => Ok(Self {
                count,
                framework,
                timeout,
                tree,
                stream,
                has_failed: false,
                _scratch: scratch,
            }),
            _ => Err(framework.not_installed(python, ending).unwrap_or_else(|| {
                tree.failure(format!("the {name} worker {ending} while starting"))
            })),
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
        let mut stream = Connection { stream: &self.stream, tree: &mut self.tree, deadline };
        stream.exchange(requests).map_err(|error| {
            self.has_failed = true;
            let what = match error.kind() {
                ErrorKind::TimedOut => {
                    format!("gave no answer in {:?}, which `--timeout` can extend", self.timeout)
                }
                _ => match self.tree.wait(Some(EXIT_GRACE), || false) {
                    ending @ WaitResult::Exited(_) => ending.to_string(),
                    _ => format!("closed the connection ({error})"),
                },
            };
            self.tree.failure(format!("the {name} worker {what}"))
        })
    }
}

fn cannot_listen(error: io::Error) -> Error {
    Error::unavailable(format!("no port on loopback can be opened for the worker: {error}"))
}

/// A port that any user of the machine can reach, and a secret that only the worker is told.
struct Listener {
    socket: TcpListener,
    port: u16,
    secret: String,
}

impl Listener {
    fn open() -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let secret = (0..2).map(|half| format!("{:016x}", RandomState::new().hash_one(half)));
        Ok(Self { port: socket.local_addr()?.port(), socket, secret: secret.collect() })
    }

    /// The connection and the number of processes, if the worker has connected.
    fn accept(&self) -> io::Result<(TcpStream, usize)> {
        let (mut stream, _) = self.socket.accept()?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(EXIT_GRACE))?;
        let mut received = vec![0; self.secret.len()];
        stream.read_exact(&mut received)?;
        if received != self.secret.as_bytes() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let count = read_u64(&mut stream)?;
        stream.set_read_timeout(Some(POLL_INTERVAL))?;
        stream.set_write_timeout(Some(POLL_INTERVAL))?;
        stream.set_nodelay(true)?;
        Ok((stream, count as usize))
    }
}

fn read_u64(reader: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// A connection that fails when the processes exit or the deadline passes.
struct Connection<'a> {
    stream: &'a TcpStream,
    tree: &'a mut Tree,
    deadline: Option<Instant>,
}

impl Connection<'_> {
    fn exchange(&mut self, requests: &[Frame]) -> io::Result<Vec<Frame>> {
        let mut out = io::BufWriter::with_capacity(1 << 16, &mut *self);
        out.write_all(&(requests.len() as u64).to_le_bytes())?;
        for frame in requests {
            out.write_all(&(frame.len() as u64).to_le_bytes())?;
            out.write_all(frame)?;
        }
        out.into_inner()?;
        let answer = |stream: &mut Self| {
            let mut frame = vec![0; read_u64(stream)? as usize];
            stream.read_exact(&mut frame).map(|()| frame)
        };
        (0..read_u64(self)?).map(|_| answer(self)).collect()
    }

    fn retry(
        &mut self,
        mut attempt: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match attempt(self.stream) {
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

impl Read for Connection<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.retry(|mut stream| stream.read(bytes))
    }
}

impl Write for Connection<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
