//! `diff`, `inspect` and `convert`, on files that the frameworks wrote and on damaged ones.
//!
//! `make_fixtures.py` and `make_mxnet_fixtures.py` write `fixtures/`, and into `expected/` what
//! each framework's own loader reads back.

mod alignment;
mod bad_files;
mod by_content;
mod clues;
mod folders;
mod formats;
mod gaps;
#[cfg(unix)]
mod interruptions;
mod mutations;
mod pickled;
mod renames;
mod roles;
mod shards;
mod summary;
mod support;
mod unread;
mod values;
