//! A source that is a Java class. `HostedSource.java` starts and polls it, and its puts come here as requests.

mod put;
mod run;

use std::sync::Arc;

use async_trait::async_trait;

use super::{Context, Source};
use crate::fault::Fault;
use crate::jvm::{Encoder, Instance, JavaClass};

pub struct JavaSource(pub JavaClass);

#[async_trait]
impl Source for JavaSource {
    fn target(&self) -> String {
        self.0.name().to_owned()
    }

    fn sample_remark(&self) -> Option<&'static str> {
        Some("is a Java class, which is not run: each line is taken as the body of one of its events")
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let creating = Instance::create(&self.0, &context.probe, Encoder::default());
        let Some(instance) = context.stop.run_until_cancelled(creating).await.transpose()? else {
            return Ok(());
        };
        run::run(&instance, self.0.name(), &context).await
    }
}
