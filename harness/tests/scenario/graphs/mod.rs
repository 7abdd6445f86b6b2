//! Scenarios on graph files, which these tests write themselves. They need no Python.

mod blocks;
mod damaged;
mod jobs;
mod model;
mod promises;
