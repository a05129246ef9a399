//! The built-in worker's decisions: whose turn it is, in which conversation, stops and approvals.

pub mod driver;
