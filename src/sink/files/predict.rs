//! Which file an event would go to.

use super::file_system::Scheme;
use super::format::Format;
use super::partition;
use super::path_pattern::Root;
use super::plan::{FilePlan, Naming};
use super::schema;
use crate::event::{Batch, Event};
use crate::format::SchemaSource;
use crate::sink::{Prediction, Rejection};
use crate::status::Probe;

pub fn predict(plan: &FilePlan, event: Event, probe: &Probe) -> Prediction {
    let root = match &plan.naming {
        Naming::Series(_) => Root::default(),
        Naming::Pattern(pattern) => Root {
            directory: pattern.directory.clone(),
            is_cluster: matches!(pattern.scheme, Scheme::Hdfs(_)),
        },
    };
    let batch = Batch::from_iter([event]);
    let mut rejected = Vec::new();
    let Some(partition) = partition::split(plan, probe, &root, &batch, &[], &mut rejected).pop() else {
        return Prediction::Dirty(rejected.pop().unwrap_or_default());
    };
    if let Some(SchemaSource::Literal(text)) = &partition.schema {
        let fits = schema::literal(text)
            .and_then(|schema| if plan.format.checks_bodies() { schema.check(event.body) } else { Ok(()) });
        if let Err(reason) = fits {
            return Prediction::Dirty(Rejection::new(0, reason));
        }
    }
    Prediction::Path(match &plan.naming {
        Naming::Series(series) => series.any_path(),
        Naming::Pattern(pattern) => format!("{}{}*{}", pattern.scheme, partition.path.stem, pattern.suffix),
    })
}

pub fn left_to_target(plan: &FilePlan) -> Option<&'static str> {
    match &plan.naming {
        _ if matches!(plan.format, Format::Java(_)) => Some("whether the Java serializer takes an event"),
        _ if plan.format.needs_schema() => {
            Some("whether a body fits a schema that has to be fetched from a URL")
        }
        Naming::Pattern(pattern) if pattern.scheme == Scheme::Default && pattern.has_headers() => {
            Some("whether the default file system allows the names that the headers give")
        }
        _ => None,
    }
}
