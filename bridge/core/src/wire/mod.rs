//! The gateway's protocol: tokens, ids, served tasks, requests and the ways in which those fail.

pub mod failure;
pub mod heartbeat;
pub mod ids;
pub mod json;
pub mod poll;
pub mod reply;
pub mod request;
pub mod served;
pub mod subject;
pub mod token;
