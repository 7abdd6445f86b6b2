//! The causes that are named, and the reports that name them.

mod allow;
mod manual;
mod planted;
mod reports;
mod stories;
mod support;
mod typed;
