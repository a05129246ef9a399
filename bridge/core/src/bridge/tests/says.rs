//! What a test has the gateway say. The same word serves each kind of request that can get it.

use std::path::PathBuf;

use serde_json::Value;

use crate::wire::failure::Failure;
use crate::wire::reply::{
    AckReply, AskState, Delivery, DownloadReply, EditReply, PostReply, Refusal, Reply, ResultReply,
    Uploaded,
};
use crate::wire::request::Request;

#[derive(Clone, Debug)]
pub enum Says {
    Accepted,
    Posted(String),
    Upgraded(Refusal, Option<String>),
    Duplicate,
    Readable { is_duplicate: bool },
    Delivery(Delivery),
    Refused(Refusal),
    AskState(AskState),
    NoRoute,
    BadFile(String),
    DiskFull,
    Saved { path: PathBuf, size: u64 },
    Agents(Value),
    Members(Vec<String>),
}

pub fn reply_to(request: &Request, outcome: Result<Says, Failure>) -> Reply {
    use Request::{Ack, Download, Edit, Heartbeat, Message, Upload, UploadText};
    let accepted = |is_duplicate, is_readable| {
        Reply::Result(Ok(ResultReply::Accepted {
            is_duplicate,
            is_readable,
        }))
    };
    let says = match outcome {
        Ok(says) => says,
        Err(failure) => return request.failed()(failure),
    };
    match (request, says) {
        (Ack { .. }, Says::Accepted) => Reply::Ack(Ok(AckReply::Accepted)),
        (Ack { .. }, Says::NoRoute) => Reply::Ack(Ok(AckReply::NoRoute)),
        (Request::Result { .. }, Says::Accepted) => accepted(false, false),
        (Request::Result { .. }, Says::Duplicate) => accepted(true, false),
        (Request::Result { .. }, Says::Readable { is_duplicate }) => accepted(is_duplicate, true),
        (Request::Result { .. }, Says::Refused(why)) => {
            Reply::Result(Ok(ResultReply::Refused(why)))
        }
        (Message(_), Says::Posted(event)) => Reply::Message(Ok(PostReply::Done(event))),
        (Message(_), Says::Accepted) => Reply::Message(Ok(PostReply::Done("$posted".to_owned()))),
        (Message(_), Says::Refused(why)) => Reply::Message(Ok(PostReply::Refused(why))),
        (Message(_), Says::Upgraded(why, room)) => {
            Reply::Message(Ok(PostReply::Upgraded(why, room)))
        }
        (Edit(..), Says::Accepted) => Reply::Edit(Ok(EditReply::Accepted)),
        (Edit(..), Says::Refused(why)) => Reply::Edit(Ok(EditReply::Refused(why))),
        (Upload { .. } | UploadText { .. }, Says::Accepted) => {
            Reply::Upload(Ok(PostReply::Done(Uploaded::Sent)))
        }
        (Upload { .. }, Says::BadFile(why)) => {
            Reply::Upload(Ok(PostReply::Done(Uploaded::BadFile(why))))
        }
        (Upload { .. } | UploadText { .. }, Says::Refused(why)) => {
            Reply::Upload(Ok(PostReply::Refused(why)))
        }
        (Download { .. }, Says::Saved { path, size }) => {
            Reply::Download(Ok(DownloadReply::Saved { path, size }))
        }
        (Download { .. }, Says::BadFile(why)) => Reply::Download(Ok(DownloadReply::BadFile(why))),
        (Download { .. }, Says::DiskFull) => Reply::Download(Ok(DownloadReply::DiskFull)),
        (Request::AskState(_), Says::AskState(state)) => Reply::AskState(Ok(state)),
        (Request::Delivery(_), Says::Delivery(delivery)) => Reply::Delivery(Ok(delivery)),
        (Request::Agents, Says::Agents(agents)) => Reply::Agents(Ok(agents)),
        (Request::Members(_), Says::Members(members)) => Reply::Members(Ok(members)),
        (Heartbeat { .. }, Says::Accepted) => Reply::Heartbeat(Ok(())),
        (request, says) => panic!("no gateway says {says:?} to {request:?}"),
    }
}
