//! How a job's replicas work together. Each strategy is one file.

mod data_parallel;
mod ddp;
mod gluon;
mod interface;

pub use interface::{Forward, Owner, Strategy};

use crate::scenario::format;

pub fn of(key: format::Strategy) -> &'static dyn Strategy {
    match key {
        format::Strategy::Ddp => &ddp::Ddp,
        format::Strategy::DataParallel => &data_parallel::DataParallel,
        format::Strategy::Gluon => &gluon::Gluon,
    }
}
