//! The description of one setting.

/// What is known of one setting before any file is read.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// Ends in `*` for a family of keys, and is empty for a nested group.
    pub name: &'static str,
    pub old_names: &'static [&'static str],
    pub default: Option<&'static str>,
    /// A bad value warns and gives the default, as it does in Flume.
    pub lenient: bool,
    pub about: &'static str,
    pub required: bool,
    pub secret: bool,
    pub command_line: bool,
    pub has_more_in_java: bool,
    pub no_effect: bool,
    pub nested: &'static [Spec],
}

pub const fn key(name: &'static str) -> Spec {
    Spec {
        name,
        old_names: &[],
        default: None,
        lenient: false,
        about: "",
        required: false,
        secret: false,
        command_line: false,
        has_more_in_java: false,
        no_effect: false,
        nested: &[],
    }
}

/// Stands for another settings struct, whose keys lie beside those of this one.
pub const fn nested() -> Spec {
    key("")
}

impl Spec {
    pub const fn default(self, text: &'static str) -> Self {
        Self { default: Some(text), ..self }
    }

    pub const fn also(self, old_names: &'static [&'static str]) -> Self {
        Self { old_names, ..self }
    }

    pub const fn lenient(self) -> Self {
        Self { lenient: true, ..self }
    }

    /// The value is a command line. It is never shown, since an argument can be a password, and its
    /// `$name` and `${name}` are a shell's to fill in.
    pub const fn command_line(self) -> Self {
        Self { command_line: true, ..self }
    }

    /// Flume takes values that flumen does not, so an error in the value points to `runtime = java`.
    pub const fn more_in_java(self) -> Self {
        Self { has_more_in_java: true, ..self }
    }

    pub fn covers(&self, key: &str) -> bool {
        let covers =
            |name: &&str| name.strip_suffix('*').map_or(*name == key, |prefix| key.starts_with(prefix));
        covers(&self.name) || self.old_names.iter().any(covers)
    }

    /// The settings of a declaration, with nested groups spread out in place.
    pub fn flatten(specs: &'static [Self]) -> Vec<&'static Self> {
        let spread =
            |spec: &'static Self| if spec.name.is_empty() { Self::flatten(spec.nested) } else { vec![spec] };
        specs.iter().flat_map(spread).collect()
    }
}
