//! From a file's bytes to an array's elements, in little memory.

mod archive;
mod blob;
mod entry;
mod pieces;
mod shard;
mod span;
mod splits;
mod unpack;
mod view;

pub use archive::Archive;
pub use blob::{Blob, is_tied};
pub use entry::Entry;
pub use pieces::{Flaw, Piece, Region, assemble, region_at, shape_of};
pub use shard::{Layout, Shard, concatenate, saved_type};
pub use span::{Cursor, Span};
pub use splits::{Split, region_of};
pub use unpack::{Unpacker, is_gzip, is_tar, tar, unpacked_head};
pub use view::View;

use std::io::{self, Read};

use crate::Result;

/// The most that a file of `stored` bytes may expand to, by compression or by repetition.
pub fn max_expanded_size(stored: u64) -> u64 {
    stored.saturating_mul(256).saturating_add(1 << 30)
}

/// A reader of the blocks that `fill` makes, up to the first empty one.
fn blocks<'a>(fill: impl FnMut(&mut Vec<u8>) -> Result<()> + 'a) -> Box<dyn Read + 'a> {
    struct Blocks<F>(io::Cursor<Vec<u8>>, F);

    impl<F: FnMut(&mut Vec<u8>) -> Result<()>> Read for Blocks<F> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let Self(block, fill) = self;
            if block.position() == block.get_ref().len() as u64 {
                block.set_position(0);
                block.get_mut().clear();
                fill(block.get_mut()).map_err(io::Error::other)?;
            }
            block.read(buffer)
        }
    }

    Box::new(Blocks(io::Cursor::default(), fill))
}
