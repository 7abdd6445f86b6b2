//! `diff`, `inspect` and `convert`, on files that the frameworks wrote and on damaged ones.
//!
//! `make_fixtures.py` and `make_mxnet_fixtures.py` write `fixtures/`, and into `expected/` what
//! each framework's own loader reads back.

mod alignment;
mod bad_files;
mod by_content;
mod folders;
mod formats;
#[cfg(unix)]
mod interruptions;
mod mutations;
mod roles;
mod support;
mod values;
