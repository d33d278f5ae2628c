//! A class that a configuration names, with its settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::extension_point::ExtensionPoint;
use super::installation::{Installation, find_java};
use super::search::Search;
use super::substitutes;
use super::supervisor::Supervisor;
use crate::config::{Checked, Code, Origin, Section, Type};
use crate::text::excerpt;

/// All that is needed to make an instance. Checking it starts no JVM.
#[derive(Clone)]
pub struct JavaClass {
    pub(super) extension_point: ExtensionPoint,
    /// The component's name in the configuration.
    pub(super) component: String,
    pub(super) name: String,
    pub(super) settings: Arc<BTreeMap<String, String>>,
    /// As the source lists them, for a selector that is tried before there are any.
    pub(super) channels: String,
    pub(super) installation: Arc<Installation>,
    pub(super) supervisor: Arc<Supervisor>,
}

impl JavaClass {
    /// Whether a name that is not built in stands for a class: it is a class's name, or one of Flume's short names.
    pub fn is_named_by(extension_point: ExtensionPoint, written: &str) -> bool {
        is_class_name(written) && written.contains(['.', '$']) || extension_point.class_of(written).is_some()
    }

    /// The section's `type`, if it stands for a class and for no row of the table.
    pub fn named_in<'a, P: ?Sized>(
        section: &Section<'a>,
        extension_point: ExtensionPoint,
        table: &'static [Type<P>],
    ) -> Option<&'a str> {
        let written = section.text("type")?.split_whitespace().next()?;
        if Type::named(table, written).is_some() {
            return None;
        }
        // Only the jars tell a class without a package from a misspelt type.
        let is_in_jars =
            || Search::run(written, &Installation::find(section.system()), section.system()).is_found;
        (Self::is_named_by(extension_point, written) || is_class_name(written) && is_in_jars())
            .then_some(written)
    }

    /// `type_key` is `X` or `X.type`, and names the class, which gets the keys under `X.`.
    pub fn check(
        section: &mut Section,
        extension_point: ExtensionPoint,
        type_key: &str,
        written: &str,
    ) -> Checked<Self> {
        let prefix = format!("{}.", type_key.trim_end_matches(".type"));
        let class = Self::with_settings(section, extension_point, written, &prefix);
        class.require_in_jars(section, type_key, substitutes::in_general(extension_point, &[]))
    }

    /// The section's `type` is `written`: a class, one of Flume's short names, or a row of the table, whose class is
    /// to run in its place. The class gets all keys of the section.
    pub fn check_type<P: ?Sized>(
        section: &mut Section,
        extension_point: ExtensionPoint,
        table: &'static [Type<P>],
        written: &str,
    ) -> Checked<Self> {
        let name = match Type::named(table, written) {
            Some(row) => match row.classes.iter().find(|class| class.contains('.')) {
                Some(class) => class,
                None => return Err(section.error("runtime", "is `java`, but only flumen has this type")),
            },
            None => extension_point.class_of(written).unwrap_or(written),
        };
        let class = Self::with_settings(section, extension_point, name, "");
        class.require_in_jars(section, "type", substitutes::for_class(extension_point, table, name))
    }

    fn with_settings(
        section: &mut Section,
        extension_point: ExtensionPoint,
        name: &str,
        prefix: &str,
    ) -> Self {
        Self {
            extension_point,
            component: section.name().to_owned(),
            name: name.to_owned(),
            settings: Arc::new(section.class_settings(prefix)),
            channels: section.text("channels").unwrap_or_default().to_owned(),
            installation: Arc::new(Installation::find(section.system())),
            supervisor: Supervisor::shared(),
        }
    }

    /// `substitute` is a sentence on the built-ins that might do without the class.
    fn require_in_jars(self, section: &mut Section, type_key: &str, substitute: String) -> Checked<Self> {
        let search = Search::run(&self.name, &self.installation, section.system());
        section.read_other(|findings| {
            for jar in &search.index.unreadable {
                findings.warn(&Origin::of(&jar.path), format!("Java will pass over this jar: {}", jar.cause));
            }
        })?;
        let name = excerpt(&self.name);
        if !search.is_found {
            // Java's source has a dot before the name of a nested class.
            let nested = self.name.rsplit_once('.').map(|(outer, inner)| format!("{outer}${inner}"));
            let advice = match nested.filter(|nested| search.index.has(nested)) {
                Some(nested) => format!("Did you mean `{}`?", excerpt(&nested)),
                None => substitute,
            };
            let message = format!("names the Java class `{name}`, {}. {advice}", search.why_not_found());
            return Err(section.error_as(Code::ClassNotFound, type_key, message));
        }
        let takes_builder =
            matches!(self.extension_point, ExtensionPoint::Interceptor | ExtensionPoint::Serializer);
        if takes_builder && search.index.has(&format!("{}$Builder", self.name)) {
            section.warn(type_key, format!("must name a builder; did you mean `{name}$Builder`?"));
        }
        // The script may set JAVA_HOME.
        if let (Err(cause), None) = (find_java(), section.system().unrun_script()) {
            section.warn(type_key, format!("names a class that needs Java, but {cause}"));
        }
        section.note_class(type_key, self.clone());
        Ok(self)
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A placeholder such as `$TYPE` is none.
fn is_class_name(text: &str) -> bool {
    let is_identifier = |part: &str| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || "_$".contains(c))
    };
    text.split('.').all(is_identifier)
}
