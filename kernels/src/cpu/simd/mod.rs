//! Vector instructions, chosen at run time.
//!
//! Every kernel has one body. Most are plain loops over the shared scalar formulas, which
//! [`Level::enable`] compiles once for each level: the compiler may not reorder or fuse their
//! arithmetic, so the bits cannot depend on the level. Convolution and sums hold their chains in
//! registers, and are written against [`Vector`].
//!
//! The wrappers are written by hand, and not taken from a library such as `pulp`, because the bits
//! of each result are a stored format. Each method here is a known instruction with a known
//! rounding, and the multiply-add rounds once even where the processor has no such instruction. A
//! library is free to choose other instructions for another processor, or in its next version, and
//! most users' processors are never in our tests. `std::simd` needs a nightly compiler.

#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod plain;
mod vector;
#[cfg(target_arch = "x86_64")]
pub mod x86;

pub use vector::{Lanes, MAX_LANES, Vector, Wide, prefetch};

/// A set of instructions that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(Instructions);

/// A set of instructions that a processor may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    /// What every processor of the architecture has, with the fused multiply-add in software.
    Baseline,
}

/// Evaluates `$body` with `$level`'s instructions enabled, and `$vector` naming its [`Vector`].
/// Only what is inlined into the body is compiled with them.
macro_rules! with_vector {
    ($level:expr, $vector:ident => $body:expr) => {{
        use $crate::cpu::simd::{self, Instructions};
        match $level.instructions() {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => with_vector!(@ simd::x86::Avx512, $vector => $body),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => with_vector!(@ simd::x86::Avx2, $vector => $body),
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => with_vector!(@ simd::neon::Neon, $vector => $body),
            Instructions::Baseline => with_vector!(@ simd::plain::Plain, $vector => $body),
        }
    }};
    (@ $type:ty, $vector:ident => $body:expr) => {{
        type $vector = $type;
        let body = simd::called_once(#[inline(always)] || $body);
        // SAFETY: a `Level` is made only for instructions that the processor has.
        unsafe { <$vector as simd::Vector>::enable(body) }
    }};
}
pub(super) use with_vector;

/// Lets a closure carry an attribute, which is allowed only on an argument.
#[inline(always)]
pub fn inlined<F>(body: F) -> F {
    body
}

/// [`inlined`], for a closure that is passed as an `FnOnce`. Any other kind would be called through
/// an adapter that the compiler need not inline, and then has no vector instructions.
#[inline(always)]
pub fn called_once<R, F: FnOnce() -> R>(body: F) -> F {
    body
}

impl Level {
    /// The levels that this processor has, fastest first. The last is always the baseline.
    pub fn supported() -> impl Iterator<Item = Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512, x86::has_avx512()),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, x86::has_avx2()),
            #[cfg(target_arch = "aarch64")]
            (Instructions::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Instructions::Baseline, true),
        ];
        detected.into_iter().filter_map(|(instructions, has)| has.then_some(Self(instructions)))
    }

    pub fn best() -> Self {
        Self::supported().next().unwrap_or(Self(Instructions::Baseline))
    }

    pub fn instructions(self) -> Instructions {
        self.0
    }

    pub fn name(self) -> &'static str {
        with_vector!(self, V => V::NAME)
    }

    /// Runs `body` with this level's instructions enabled. Mark it `#[inline(always)]`.
    #[inline(always)]
    pub fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        with_vector!(self, V => body())
    }
}
