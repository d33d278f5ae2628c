//! Tries a class for `check --load`.

use std::sync::Arc;

use async_trait::async_trait;

use super::class::JavaClass;
use super::extension_point::ExtensionPoint;
use super::instance::Instance;
use super::message::Encoder;
use crate::config::Loadable;
use crate::fault::Fault;
use crate::status::{Kind, Probe};

#[async_trait]
impl Loadable for JavaClass {
    async fn load(&self) -> Result<(), Fault> {
        // Nobody watches it.
        let probe = Probe::new(Kind::Source, &self.component, &self.name, Arc::default());
        let extra = match self.extension_point {
            ExtensionPoint::Selector => Encoder::default().text(&self.channels),
            _ => Encoder::default(),
        };
        Instance::create(self, &probe, extra).await.map(drop)
    }
}
