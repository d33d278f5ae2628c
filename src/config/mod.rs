//! Properties text to typed settings, with findings that give file, line and cause.
//!
//! Nothing here touches the host beyond reading the configuration files, and running their filters.

mod code;
mod credential;
mod filters;
mod finding;
mod java_options;
mod properties;
mod resolved;
mod resource;
mod secret_names;
mod section;
mod settings;
mod slips;
mod spec;
mod substitute;
mod syntax;
mod system;
mod types;
mod value;

pub use code::Code;
pub use credential::{Credential, Inspection, NamedCredential};
pub use filters::{Filters, TYPES as FILTER_TYPES};
pub use finding::{Checked, Finding, Findings, Invalid, Level, Loadable, NamedClass, Origin, nearest};
pub use java_options::{JavaOptions, Purpose};
pub use properties::{Properties, read_file};
pub use resolved::Resolved;
pub use resource::Resource;
pub use secret_names::conceal_if_secret;
pub use section::{Checker, Section};
pub(crate) use settings::settings;
pub use settings::{BatchSize, Family, NoEffect, Parts, Setting, Settings};
pub use spec::{Spec, key, nested};
pub use syntax::Entry;
pub use system::SystemProperties;
pub use types::Type;
pub(crate) use value::choice;
pub use value::{Count, Hidden, Millis, Names, Seconds, Secret, StrictBool, Value};
