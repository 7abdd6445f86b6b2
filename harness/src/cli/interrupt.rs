//! Ctrl-C, for the commands that start other programs.

use replicheck::report::exit_status::INTERRUPTED;

/// From now on an interrupt or a request to terminate leaves no process and no folder behind.
pub fn clear_up_on_interrupt() {
    let exit = || std::process::exit(INTERRUPTED.into());
    // It fails only where a handler is installed already.
    let _ = ctrlc::set_handler(move || replicheck::abandon(exit));
}
