//! What `torch.save` wrote until early 2017, as torchvision's first ResNets still are: a tar
//! archive of a pickle, its tensors and their storages.

use std::io;

use crate::Result;
use crate::checkpoint::bytes::Span;
use crate::checkpoint::contents::Contents;
use crate::checkpoint::pickle::{Pickle, flatten, load_tar_members};

const MEMBERS: [&str; 3] = ["pickle", "tensors", "storages"];

pub fn is_format(head: &[u8]) -> bool {
    // An extended header and its text may come first.
    let headers = [0, 1024].into_iter().filter_map(|start| head.get(start..start + 262));
    headers.into_iter().any(|found| found.starts_with(b"sys_info\0") && found.ends_with(b"ustar"))
}

pub fn read(file: Span) -> Result<Contents> {
    let damaged = |error: io::Error| file.error(format!("cut short, or a damaged tar: {error}"));
    let mut archive = tar::Archive::new(file.cursor());
    let mut members = [const { None }; 3];
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let part = file.part(entry.raw_file_position(), entry.size(), "a member of the archive")?;
        if let Some(at) = MEMBERS.iter().position(|name| name.as_bytes() == &*entry.path_bytes()) {
            members[at] = Some(part);
        }
    }
    let [Some(pickle), Some(tensors), Some(storages)] = members else {
        return Err(file.error("cut short (truncated): the archive lacks a member"));
    };
    let contents = flatten(&Pickle::whole(&pickle.into())?, &load_tar_members(storages, tensors)?)?;
    Ok(Contents { format: "torch.save (tar)", ..contents })
}
