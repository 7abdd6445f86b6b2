//! The causes that are named, and the reports that name them.

mod allow;
mod histories;
mod manual;
mod planted;
mod reports;
mod support;
mod typed;
