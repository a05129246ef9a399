//! What the agent shows of itself apart from its screen: its process, and the records that it keeps.
//!
//! No record is documented, so whatever is missing or strange is left out, and the screen decides.

mod claude;
mod codex;
mod log;
mod probe;
mod program;
mod system;
mod values;

pub use probe::read;
pub use values::{Activity, Failure, LastTurn, Program, Signs};
