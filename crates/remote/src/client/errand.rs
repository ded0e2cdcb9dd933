//! What passes between a policy and its connection's thread.

use std::sync::mpsc;

use tendon_policy::Reply;
use tokio::sync::mpsc as queue;

use super::replies::Greeting;
use super::request::{Asked, Failure, RemoteOptions};

pub enum News {
    Connected(Greeting),
    Answered(Box<Reply>),
    Failed(Failure),
}

/// The thread's ends of a connection.
pub struct Errand {
    pub options: RemoteOptions,
    pub questions: queue::UnboundedReceiver<Asked>,
    pub news: mpsc::Sender<News>,
}
