//! Settings are declared once, as a struct beside their component. Parsing, suggestions for
//! misspelt keys, masking and the reference page all come from that declaration.

use std::collections::BTreeMap;

use super::{Checked, Count, Section, Spec, Value, nested};

/// The type of a field in a settings struct.
pub trait Setting: Sized {
    const NEEDS_VALUE: bool = false;
    const SECRET: bool = false;
    const NO_EFFECT: bool = false;
    const NESTED: &'static [Spec] = &[];

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self>;
}

/// A struct declared with `settings!`.
pub trait Settings: Setting {
    const SPECS: &'static [Spec] = Self::NESTED;
}

impl Spec {
    /// Adds what the field's type and doc comment say. Only `settings!` calls this.
    pub const fn of<T: Setting>(self, about: &'static str) -> Self {
        Self {
            about: about.trim_ascii(),
            required: T::NEEDS_VALUE && self.default.is_none(),
            secret: T::SECRET,
            no_effect: T::NO_EFFECT,
            nested: T::NESTED,
            ..self
        }
    }
}

impl Section<'_> {
    pub fn read<S: Settings>(&mut self) -> Checked<S> {
        self.declared.extend(Spec::flatten(S::SPECS));
        S::read(self, &nested())
    }
}

/// Declares a settings struct. Each field's doc comment is its sentence in the reference page.
macro_rules! settings {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {
            $($(#[doc = $about:literal])* $field_vis:vis $field:ident: $type:ty = $spec:expr),* $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $about])* $field_vis $field: $type),*
        }

        impl $crate::config::Settings for $name {}

        impl $crate::config::Setting for $name {
            const NESTED: &'static [$crate::config::Spec] = &[$($spec.of::<$type>(concat!($($about),*))),*];

            fn read(
                section: &mut $crate::config::Section,
                _: &$crate::config::Spec,
            ) -> $crate::config::Checked<Self> {
                // Every field is read before any failure returns, so one run reports every mistake.
                let [$($field),*] = Self::NESTED else { unreachable!("one spec for each field") };
                let ($($field,)*) = ($(<$type as $crate::config::Setting>::read(section, $field),)*);
                Ok(Self { $($field: $field?),* })
            }
        }
    };
}
pub(crate) use settings;

impl<T: Value> Setting for T {
    const NEEDS_VALUE: bool = true;
    const SECRET: bool = T::SECRET;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        section.value(spec)?.ok_or_else(|| section.missing(spec.name))
    }
}

impl<T: Value> Setting for Option<T> {
    const SECRET: bool = T::SECRET;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        section.value(spec)
    }
}

/// All keys that begin alike, by the rest of their names.
#[derive(Clone, Debug)]
pub struct Family<T>(pub BTreeMap<String, T>);

impl<T: Value> Setting for Family<T> {
    const SECRET: bool = T::SECRET;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        let prefix = spec.name.trim_end_matches('*');
        let members: Vec<_> = (section.keys_under(prefix).into_iter())
            .map(|rest| Ok((rest.to_owned(), section.parse(&format!("{prefix}{rest}"), spec)?)))
            .collect();
        members.into_iter().collect::<Checked<_>>().map(Self)
    }
}

/// The keys of parts that are checked by themselves, through [`Section::parts`]. A part shows its own.
#[derive(Clone, Copy, Debug)]
pub struct Parts;

impl Setting for Parts {
    const SECRET: bool = true;

    fn read(_: &mut Section, _: &Spec) -> Checked<Self> {
        Ok(Self)
    }
}

/// A setting of Flume's that flumen has no use for. Setting it warns, with the field's doc comment
/// as the reason.
#[derive(Clone, Copy, Debug)]
pub struct NoEffect;

impl Setting for NoEffect {
    const NO_EFFECT: bool = true;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        for key in section
            .keys_under("")
            .into_iter()
            .filter(|key| section.is_only_covered_by(spec, key))
            .collect::<Vec<_>>()
        {
            section.warn(key, format!("has no effect. {}", spec.about));
        }
        Ok(Self)
    }
}

/// A number of events that is cut to the `transactionCapacity` of the component's channels.
#[derive(Clone, Copy, Debug)]
pub struct BatchSize(pub usize);

impl Setting for BatchSize {
    const NEEDS_VALUE: bool = true;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        let Count(size) = <Count as Setting>::read(section, spec)?;
        Ok(Self(section.clamp_batch(spec, size)))
    }
}
