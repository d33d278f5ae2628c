//! Delivers FlowFiles that have been read already, and tells how that went.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Failure, FlowFileOptions};
use crate::event::Batch;
use crate::fault::Fault;
use crate::source::{Context, Source};

type Answer = Result<(), Failure>;

pub struct Once {
    intake: FlowFileOptions,
    deadline: Instant,
    job: Mutex<Option<(Batch, oneshot::Sender<Answer>)>>,
}

impl Once {
    pub fn new(
        intake: FlowFileOptions,
        batch: Batch,
        deadline: Instant,
    ) -> (Arc<Self>, oneshot::Receiver<Answer>) {
        let (reply, answer) = oneshot::channel();
        (Arc::new(Self { intake, deadline, job: Mutex::new(Some((batch, reply))) }), answer)
    }
}

#[async_trait]
impl Source for Once {
    fn target(&self) -> String {
        "the command's input".into()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let Some((batch, reply)) = self.job.lock().take() else { return Ok(()) };
        let _ = reply.send(self.intake.deliver(batch, self.deadline, &context).await);
        Ok(())
    }
}
