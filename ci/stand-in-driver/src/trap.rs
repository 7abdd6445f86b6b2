//! Why a call fails.

use std::fmt::Display;

/// A kind of fault in the program under test, or a limit of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    OutOfBounds,
    Misaligned,
    Unwritten,
    Race,
    Divergence,
    OtherDevice,
    Unordered,
    Arguments,
    LaunchSize,
    Ptx,
    Misuse,
    OutOfMemory,
    NoDevice,
    Compiler,
    AlreadyPeers,
}

impl Kind {
    /// The nearest `CUresult`.
    pub fn code(self) -> u32 {
        match self {
            Self::Arguments | Self::LaunchSize | Self::Misuse => 1,
            Self::OutOfMemory => 2,
            Self::NoDevice => 100,
            Self::Ptx | Self::Compiler => 218,
            Self::OutOfBounds | Self::OtherDevice => 700,
            Self::AlreadyPeers => 704,
            Self::Misaligned => 716,
            Self::Unwritten | Self::Race | Self::Divergence | Self::Unordered => 719,
        }
    }

    /// Whether it is a fault, which a correct program never causes.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::OutOfMemory | Self::NoDevice | Self::Compiler | Self::AlreadyPeers)
    }

    pub fn because(self, message: impl Display) -> Trap {
        Trap { kind: self, message: message.to_string() }
    }
}

#[derive(Clone, Debug)]
pub struct Trap {
    pub kind: Kind,
    pub message: String,
}

impl Trap {
    pub fn within(self, place: impl Display) -> Self {
        self.kind.because(format_args!("{place}: {}", self.message))
    }
}

pub type Result<T = ()> = std::result::Result<T, Trap>;

/// Traps unless a condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($message:tt)*) => {
        if !$condition {
            return Err($crate::trap::Kind::$kind.because(format_args!($($message)*)));
        }
    };
}
pub(crate) use require;
