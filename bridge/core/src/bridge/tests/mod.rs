//! The machine's decisions, one case at a time. The simulation has the promises that span many of them.

mod rig;

// group 1

// group 2

// group 3

// group 4
mod record;
mod recover;
mod watch;

// group 5
