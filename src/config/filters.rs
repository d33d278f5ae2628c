//! Config filters fill `${NAME[KEY]}` in, usually with passwords. What they give is never shown.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use tokio::process::Command;

use super::substitute::MAX_TOTAL_BYTES;
use super::syntax::Filtering;
use super::{Checker, Findings, Properties, Settings, SystemProperties, Type, key, settings};
use crate::java::Charset;
use crate::secrets;

pub const TYPES: &[Type<dyn Filter>] = &[
    Type {
        name: "env",
        classes: &["org.apache.flume.configfilter.EnvironmentVariableConfigFilter"],
        about: "Gives the environment variable KEY.",
        settings: &[],
        check: |_| Ok(Arc::new(Environment)),
    },
    Type {
        name: "external",
        classes: &["org.apache.flume.configfilter.ExternalProcessConfigFilter"],
        about: "Gives the first line that a command prints. It has 30 seconds.",
        settings: External::SPECS,
        check: |section| Ok(Arc::new(section.read::<External>()?)),
    },
];

pub trait Filter {
    /// Blocks. An error says why there is no answer.
    fn look_up(&self, key: &str) -> Result<String, String>;
}

struct Environment;

impl Filter for Environment {
    fn look_up(&self, key: &str) -> Result<String, String> {
        std::env::var(key).map_err(|_| format!("the environment has no {key}"))
    }
}

settings! {
    struct External {
        /// Split at blanks, and run without a shell, with KEY as its last argument.
        command: String = key("command").command_line(),
        /// The charset of what it prints.
        charset: Charset = key("charset").default("UTF-8"),
    }
}

impl Filter for External {
    fn look_up(&self, key: &str) -> Result<String, String> {
        let mut words = self.command.split_whitespace();
        let program = words.next().unwrap_or_default();
        let output = crate::program::output_of(Command::new(program).args(words).arg(key))
            .map_err(|error| format!("{program} failed: {error}"))?;
        let text = self.charset.decode_lossy(&output);
        text.lines().next().map(String::from).ok_or_else(|| format!("{program} printed nothing"))
    }
}

/// Whether filters are asked. `check` only notes which values await them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filters {
    Run,
    Check,
}

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\$\{([^\[\]{}]+)\[['"]?([-_a-zA-Z0-9]+)['"]?\]\}"#).expect("a valid pattern")
});

impl Properties {
    /// Applies the filters of one agent to its components.
    pub fn filter(&mut self, agent: &str, mode: Filters, system: &SystemProperties, findings: &mut Findings) {
        if self.get(&format!("{agent}.configfilters")).is_none() {
            return;
        }
        let mut checker = Checker::new(self, system, findings);
        let filters = checker.section(agent, format!("{agent}.")).parts("configfilters", |section| {
            Ok((section.name().to_owned(), Type::check_any(TYPES, "config filter", section)?.1))
        });
        let filters: HashMap<_, _> = filters.into_iter().flatten().collect();
        let mut answers = HashMap::new();
        let mut filled_bytes = 0;
        for list in ["channels", "sinkgroups", "sinks", "sources"] {
            for (key, entry) in self.under_mut(&format!("{agent}.{list}.")) {
                let filled = REFERENCE.replace_all(&entry.value, |reference: &Captures| {
                    let written = reference[0].to_owned();
                    let Some(filter) = filters.get(&reference[1]) else { return written };
                    if mode == Filters::Check {
                        entry.filtering = Filtering::Awaited;
                        return written;
                    }
                    entry.filtering = Filtering::Done;
                    match answers.entry(written.clone()).or_insert_with(|| {
                        filter.look_up(&reference[2]).inspect(|answer| secrets::remember_with_parts(answer))
                    }) {
                        Ok(answer) => {
                            filled_bytes += answer.len();
                            if filled_bytes > MAX_TOTAL_BYTES { written } else { answer.clone() }
                        }
                        Err(cause) => {
                            findings.warn(
                                &entry.origin,
                                format!("`{key}` keeps `{written}` as it stands, since {cause}"),
                            );
                            written
                        }
                    }
                });
                entry.value = filled.into_owned();
                if entry.filtering == Filtering::Done {
                    secrets::remember_in_urls(&entry.value);
                }
                if filled_bytes > MAX_TOTAL_BYTES {
                    let cause = "config filters give more than 16 MiB for all keys together";
                    findings.error(&entry.origin, format!("`{key}` cannot be filled in: {cause}"));
                    return;
                }
            }
        }
    }
}
