//! Whether a source or a sink runs as flumen's own type or as a Java class.

use super::class::JavaClass;
use super::extension_point::ExtensionPoint;
use crate::config::{Checked, Section, Type, choice};

/// The value of `runtime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Native,
    Java,
}

choice!(Runtime { "native" => Self::Native, "java" => Self::Java });

impl Runtime {
    /// The class that is to run, unless the section is for a row of the table or has no valid type.
    /// `written` is the value of `runtime`, if that is set.
    pub fn class_for<P: ?Sized>(
        written: Option<Self>,
        section: &mut Section,
        extension_point: ExtensionPoint,
        table: &'static [Type<P>],
    ) -> Checked<Option<JavaClass>> {
        let class = JavaClass::named_in(section, extension_point, table);
        let type_name = section.text("type").and_then(|text| text.split_whitespace().next());
        let built_in = type_name.filter(|name| Type::named(table, name).is_some());
        match (written, class, built_in) {
            (Some(Self::Native), Some(_), _) => {
                Err(section.error("runtime", "is `native`, but the type is not built in"))
            }
            (_, Some(name), _) | (Some(Self::Java), _, Some(name)) => {
                JavaClass::check_type(section, extension_point, table, name).map(Some)
            }
            _ => Ok(None),
        }
    }
}
