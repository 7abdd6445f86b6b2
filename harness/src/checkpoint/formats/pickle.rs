//! What `pickle.dump` writes.

use crate::Result;
use crate::checkpoint::bytes::Span;
use crate::checkpoint::contents::Contents;
use crate::checkpoint::pickle::{Pickle, Storages, flatten};

/// Protocols 0 and 1 have no signature, so these are the ways in which their containers begin.
const OLD_SIGNATURES: [&[u8]; 9] = [
    b"(dp",
    b"(lp",
    b"}q",
    b"]q",
    b"ccollections\n",
    b"ccopy_reg\n",
    b"cnumpy.",
    b"ctorch.",
    b"(cnumpy.",
];

pub fn is_format(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..]) || OLD_SIGNATURES.iter().any(|start| head.starts_with(start))
}

pub fn read(file: Span) -> Result<Contents> {
    let contents = flatten(&Pickle::whole(&file.into())?, &Storages::default())?;
    Ok(Contents { format: "pickle", ..contents })
}
