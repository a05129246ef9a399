//! The machine's decisions, one case at a time. The simulation has the promises that span many of them.

mod rig;

// group 1

// group 2

// group 3
mod cards;
mod owner;
mod reviews;
mod room_checks;

// group 4

// group 5
