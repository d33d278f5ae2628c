use std::sync::Arc;

use super::transform::{Draft, Problems, Transform, change_headers};
use crate::config::{Checked, Section, Settings, Type, key, settings};
use crate::java::Regex;

pub const TYPE: Type<dyn Transform> = Type {
    name: "remove_header",
    classes: &["org.apache.flume.interceptor.RemoveHeaderInterceptor$Builder"],
    about: "Removes every header that one of its settings names.",
    settings: RemoveHeader::SPECS,
    check,
};

settings! {
    struct RemoveHeader {
        /// One name.
        name: Option<String> = key("withName"),
        /// A list of names.
        list: String = key("fromList").default(""),
        /// A regex for what separates them.
        separator: Regex = key("fromListSeparator").default(r"\s*,\s*"),
        /// A regex that a whole name must match.
        matching: Option<Regex> = key("matching"),
    }
}

struct Removal {
    names: Vec<String>,
    matching: Option<Regex>,
}

fn check(section: &mut Section) -> Checked<Arc<dyn Transform>> {
    let RemoveHeader { name, list, separator, matching } = section.read()?;
    let mut names = Vec::from_iter(name);
    let mut start = 0;
    while let Some(found) = separator.find(&list, start).filter(|found| !found.is_empty()) {
        names.push(list[start..found.start].to_owned());
        start = found.end;
    }
    names.extend(Some(list[start..].to_owned()).filter(|last| !last.is_empty()));
    if names.is_empty() && matching.is_none() {
        section.warn("type", "removes nothing without `withName`, `fromList` or `matching`");
    }
    Ok(Arc::new(Removal { names, matching }))
}

impl Transform for Removal {
    fn apply(&self, events: &mut Vec<Draft>, _: &mut Problems) {
        let is_removed = |name: &str| {
            self.names.iter().any(|listed| listed == name)
                || self.matching.as_ref().is_some_and(|regex| regex.matches(name))
        };
        change_headers(events, |headers| headers.iter().filter(|(name, _)| !is_removed(name)).collect());
    }

    fn may_block(&self) -> bool {
        self.matching.as_ref().is_some_and(Regex::may_backtrack)
    }
}
