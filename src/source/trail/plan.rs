//! The settings, checked.

use std::path::PathBuf;
use std::sync::Arc;

use super::trials::Doubt;
use crate::cdc::TrailOffset;
use crate::cdc::handler::{HandlerContext, HandlerPlan, HandlerType, Style};
use crate::cdc::params::Replicat;
use crate::cdc::trail::Trail;
use crate::config::{BatchSize, Checked, Resource, Section, key, settings};

settings! {
    pub struct Settings {
        /// The path of the trail's files without their sequence numbers, such as `dirdat/tr`.
        prefix: PathBuf = key("trail"),
        /// A Replicat's parameter file, for its maps, filters, groups and definitions. Without it, every operation is delivered.
        parameters: Option<PathBuf> = key("parameterFile"),
        /// Where the position is saved. The default is in the agent's state directory.
        position_file: Option<PathBuf> = key("positionFile"),
        /// Where to begin if no position is saved, as a file's number and an offset: `3/2210`. The default is the oldest file.
        start: Option<TrailOffset> = key("startAt"),
        /// Finishes at the end of the trail, and does not wait for more.
        until_end: bool = key("untilEnd").default("false"),
        /// Most events in one put.
        batch_size: BatchSize = key("batchSize").default("100"),
        /// Whose headers events get: `flume`, or `kafka` for `topic` and `key`.
        handler: HandlerType = key("handler").default("flume"),
    }
}

pub struct TrailSource {
    pub trail: Trail,
    pub handler: Arc<HandlerPlan>,
    /// Of all that decides which events the handler makes of an operation.
    pub handler_digest: [u8; 32],
    /// Names the position file in the state directory, unless that is given.
    pub name: String,
    pub position_file: Option<PathBuf>,
    pub start: Option<TrailOffset>,
    pub until_end: bool,
    pub batch_size: usize,
    /// Its puts reach one sink as they are, as in a Replicat.
    pub is_direct: bool,
    pub doubt: Doubt,
}

pub fn check(section: &mut Section) -> Checked<TrailSource> {
    let settings = section.read::<Settings>();
    let style = Style::check(section);
    let Settings { prefix, parameters, position_file, start, until_end, batch_size, handler } = settings?;
    let style = style?;
    let replicat = match parameters {
        Some(path) => section.read_other(|findings| Replicat::read(&path, findings))?,
        None => Replicat::everything(section.name()),
    };
    if let Some(other) = position_file.as_ref().and_then(|path| section.claim(Resource::positions(path))) {
        return Err(section.error("positionFile", format!("is also that of `{other}`")));
    }
    let handler_context =
        HandlerContext { kind: handler, replicat: replicat.into(), style, max_request_bytes: None };
    let handler = HandlerPlan::check(section, handler_context)?.into();
    let name = section.name().to_owned();
    Ok(TrailSource {
        trail: Trail::new(&prefix),
        handler,
        handler_digest: section.resolved().digest(&[
            "trail",
            "positionFile",
            "startAt",
            "untilEnd",
            "batchSize",
        ]),
        name,
        position_file,
        start,
        until_end,
        batch_size: batch_size.0,
        is_direct: false,
        doubt: Doubt::Never,
    })
}
