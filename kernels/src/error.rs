//! What can go wrong on a device.

/// A device's failure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device is absent, or has failed.
    #[error("{0}")]
    Device(String),
    /// A GPU has no memory left, which is not a fault of the GPU or of the kernel.
    #[error("{0}")]
    GpuMemory(String),
    /// A kernel failed [`validate`](crate::Kernel::validate): a fault of the caller.
    #[error("{kernel} cannot run: {reason}")]
    InvalidKernel {
        /// The kernel's name.
        kernel: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// A kernel was given tensors that do not fit its signature: a fault of the caller.
    #[error("{kernel} takes inputs of {expected:?} elements, and was given {given:?}")]
    Signature {
        /// The kernel's name.
        kernel: &'static str,
        /// The lengths that its signature lists.
        expected: Vec<usize>,
        /// The lengths of the tensors passed.
        given: Vec<usize>,
    },
    /// A device did not give the bits of the one that it was checked against.
    #[error("kernel {kernel} on {device} differs from the reference: {divergence}")]
    Diverged {
        /// The device's name.
        device: String,
        /// The kernel's name, or else "copy" or "digest".
        kernel: &'static str,
        /// Where the two first differ.
        divergence: Divergence,
    },
}

/// Where two devices first differ.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Divergence {
    /// In a kernel's result.
    #[error(
        "element {element} of {output} is {found:e} ({:#010x}), not {expected:e} ({:#010x})",
        found.to_bits(),
        expected.to_bits()
    )]
    Element {
        /// Which of the kernel's outputs.
        output: &'static str,
        /// The first element that differs.
        element: usize,
        /// The reference's value.
        expected: f32,
        /// The value of the device under test.
        found: f32,
    },
    /// In the digest of equal elements.
    #[error("{len} equal elements have a different digest")]
    Digest {
        /// The elements hashed.
        len: usize,
    },
}

/// The result of work on a device.
pub type Result<T> = std::result::Result<T, Error>;
