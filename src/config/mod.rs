//! Properties text to typed settings, with findings that give file, line and cause.
//!
//! Nothing here touches the host beyond reading the configuration files, and running their filters.

mod filters;
mod finding;
mod properties;
mod resource;
mod section;
mod settings;
mod substitute;
mod syntax;
mod types;
mod value;

pub use filters::{Filters, TYPES as FILTER_TYPES};
pub use finding::{Checked, Finding, Findings, Invalid, Level, Origin, nearest};
pub use properties::{Properties, SystemProperties, read_file};
pub use resource::Resource;
pub use section::{Checker, Section};
pub(crate) use settings::settings;
pub use settings::{BatchSize, Family, NoEffect, Parts, Setting, Settings, Spec, key, nested};
pub use syntax::Entry;
pub use types::Type;
pub(crate) use value::choice;
pub use value::{Count, Millis, Names, Seconds, Secret, Value};
