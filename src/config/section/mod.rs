//! The keys of one component, and everything that reading them can find wrong.

mod java;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::substitute::why_unfilled;
use super::syntax::{Entry, Filtering};
use super::{
    Checked, Code, Credential, Findings, Invalid, NamedCredential, Origin, Properties, Resolved, Resource,
    Spec, SystemProperties, Value, nearest,
};
use crate::secrets::{self, MASK};
use crate::text::excerpt;

/// What the components of one agent share while they are checked.
pub struct Checker<'a> {
    pub properties: &'a Properties,
    pub system: &'a SystemProperties,
    pub findings: &'a mut Findings,
    claims: HashMap<Resource, String>,
}

impl<'a> Checker<'a> {
    pub fn new(properties: &'a Properties, system: &'a SystemProperties, findings: &'a mut Findings) -> Self {
        Self { properties, system, findings, claims: HashMap::new() }
    }

    /// The keys that begin with `prefix`, which is empty or ends in a dot.
    pub fn section<'s>(&'s mut self, name: &str, prefix: String) -> Section<'s> {
        let properties = self.properties;
        let first = || properties.under(&prefix).map(|(_, entry)| entry).min_by_key(|entry| &entry.origin);
        let anchor = properties.get(&format!("{prefix}type")).or_else(first);
        let anchor = anchor.map_or(properties.origin(), |entry| &entry.origin);
        Section::new(name, prefix, anchor, properties, self.system, self.findings, &mut self.claims)
    }
}

pub struct Section<'a> {
    name: String,
    prefix: String,
    /// Where a finding goes whose key is not in the file.
    anchor: &'a Origin,
    properties: &'a Properties,
    system: &'a SystemProperties,
    findings: &'a mut Findings,
    claims: &'a mut HashMap<Resource, String>,
    pub(super) declared: Vec<&'static Spec>,
    /// The keys that a Java class is given, and whether each is a secret.
    class_keys: HashMap<&'a str, bool>,
    /// The masked entries of the parts that have been checked.
    shown_parts: BTreeMap<String, String>,
    batch_limit: Option<(usize, String)>,
    /// Defaults that follow from other components.
    implied: HashMap<String, String>,
    resources: Vec<Resource>,
    credentials: Vec<NamedCredential>,
    resolved: Resolved,
}

impl<'a> Section<'a> {
    fn new(
        name: &str,
        prefix: String,
        anchor: &'a Origin,
        properties: &'a Properties,
        system: &'a SystemProperties,
        findings: &'a mut Findings,
        claims: &'a mut HashMap<Resource, String>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            prefix,
            anchor,
            properties,
            system,
            findings,
            claims,
            declared: Vec::new(),
            class_keys: HashMap::new(),
            shown_parts: BTreeMap::new(),
            batch_limit: None,
            implied: HashMap::new(),
            resources: Vec::new(),
            credentials: Vec::new(),
            resolved: Resolved { system: system.clone(), ..Resolved::default() },
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn system(&self) -> &'a SystemProperties {
        self.system
    }

    /// A path under the user's `.flume`, where Flume keeps state by default.
    pub fn flume_home(&self, path: &str) -> PathBuf {
        [&self.system.get("user.home").unwrap_or_default(), ".flume", path].iter().collect()
    }

    /// Checks a part that has settings of its own, such as an interceptor, whose keys begin with `name` and a dot.
    pub fn part<T>(&mut self, name: &str, check: impl FnOnce(&mut Section) -> T) -> T {
        let mut part = Section::new(
            name.rsplit('.').next().unwrap_or(name),
            format!("{}{name}.", self.prefix),
            self.origin(&format!("{name}.type")),
            self.properties,
            self.system,
            self.findings,
            self.claims,
        );
        part.resolved = Resolved { files_checksum: self.resolved.files_checksum, ..Resolved::default() };
        let checked = check(&mut part);
        let shown = part.masked_entries().into_iter().map(|(key, value)| (format!("{name}.{key}"), value));
        self.shown_parts.extend(shown);
        self.resources.extend(part.resources);
        self.credentials.extend(part.credentials);
        self.resolved.files_checksum = part.resolved.files_checksum;
        for (key, value) in part.resolved.settings {
            self.resolved.settings.insert(format!("{name}.{key}"), value);
        }
        checked
    }

    /// Checks each part that the key `list` names, and warns of keys for one that it does not name.
    pub fn parts<T>(
        &mut self,
        list: &str,
        mut check: impl FnMut(&mut Section) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        let names: Vec<_> = self.text(list).unwrap_or_default().split_whitespace().collect();
        if !names.is_empty() {
            // A name that is listed twice counts twice.
            self.resolved.set(list, names.join(" "), self.is_secret(list));
        }
        let mut strays = self.keys_under(&format!("{list}."));
        let listed: BTreeSet<&str> = names.iter().copied().collect();
        strays.retain(|key| !key.match_indices('.').any(|(dot, _)| listed.contains(&key[..dot])));
        strays.dedup_by_key(|key| key.split('.').next());
        for key in strays {
            self.warn_as(
                Code::UnknownSetting,
                &format!("{list}.{key}"),
                format!("belongs to nothing that `{list}` lists, and is ignored"),
            );
        }
        // Each is checked before any failure returns, so one run reports every mistake.
        let checked: Vec<_> =
            names.iter().map(|name| self.part(&format!("{list}.{name}"), &mut check)).collect();
        checked.into_iter().collect()
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.entry(key).map(|entry| entry.value.as_str())
    }

    /// Reports on a key. The message continues a sentence that begins with the key's full name.
    pub fn error(&mut self, key: &str, message: impl Display) -> Invalid {
        self.error_as(Code::Invalid, key, message)
    }

    pub fn error_as(&mut self, code: Code, key: &str, message: impl Display) -> Invalid {
        self.report_error(code, key, self.text(key).unwrap_or_default(), message)
    }

    /// As [`Self::error`], for one item of a list. It stays the same error when the other items change.
    pub fn item_error(&mut self, key: &str, item: &str, message: impl Display) -> Invalid {
        self.report_error(Code::Invalid, key, item, message)
    }

    fn report_error(&mut self, code: Code, key: &str, item: &str, message: impl Display) -> Invalid {
        let full_key = format!("{}{key}", self.prefix);
        self.findings.value_error(code, self.origin(key), &full_key, item, format!("`{full_key}` {message}"))
    }

    /// As [`Self::error`].
    pub fn warn(&mut self, key: &str, message: impl Display) {
        self.warn_as(Code::Advice, key, message);
    }

    fn warn_as(&mut self, code: Code, key: &str, message: impl Display) {
        self.findings.warn_as(code, self.origin(key), format!("`{}{key}` {message}", self.prefix));
    }

    pub fn warn_if_set(&mut self, key: &str, message: impl Display) {
        if self.entry(key).is_some() {
            self.warn(key, message);
        }
    }

    /// Reads a further configuration file that a setting names. Fails if that has an error.
    pub fn read_other<T>(&mut self, read: impl FnOnce(&mut Findings) -> T) -> Checked<T> {
        let mut findings = Findings::default();
        findings.checksum = self.resolved.files_checksum;
        let content = Some(read(&mut findings)).filter(|_| findings.errors().next().is_none());
        self.resolved.files_checksum = findings.checksum;
        self.findings.absorb(findings);
        content.ok_or(Invalid)
    }

    /// Reports that a needed key is absent, pointing at a misspelling of it if there is one.
    pub fn missing(&mut self, key: &str) -> Invalid {
        let unknown = self.keys_under("").into_iter().filter(|written| self.spec_of(written).is_none());
        if let Some(written) = nearest(key, unknown) {
            return self.error_as(
                Code::MissingSetting,
                written,
                format!("should be `{key}`, which is required"),
            );
        }
        // The same key under another agent's name is a slip that copied files often have.
        let own_path = format!("{}{key}", self.prefix.split_once('.').unwrap_or_default().1);
        let hint = if let Some((other, entry)) = self.properties.under_any_agent(&own_path) {
            format!("; {} sets it under another agent, as `{other}`", entry.origin)
        } else if let Some((other, entry)) = self.in_another_list(key) {
            format!("; {} has it as `{other}`", entry.origin)
        } else {
            String::new()
        };
        self.error_as(Code::MissingSetting, key, format!("is required{hint}"))
    }

    /// This component's key under a list that does not name it, as a sink's under `sources`.
    fn in_another_list(&self, key: &str) -> Option<(String, &'a Entry)> {
        let (agent, rest) = self.prefix.split_once('.')?;
        let (own_list, path) = rest.split_once('.')?;
        let name = path.split('.').next()?;
        ["sources", "channels", "sinks"].into_iter().filter(|list| *list != own_list).find_map(|list| {
            let other = format!("{agent}.{list}.{path}{key}");
            let entry = self.properties.get(&other)?;
            let listed = self.properties.get(&format!("{agent}.{list}"));
            let is_listed =
                listed.is_some_and(|entry| entry.value.split_whitespace().any(|other| other == name));
            (!is_listed).then_some((other, entry))
        })
    }

    /// Claims something that two components cannot share. Returns its earlier owner, if it has one.
    pub fn claim(&mut self, resource: Resource) -> Option<String> {
        self.resources.push(resource.clone());
        let owner = self.claims.entry(resource).or_insert_with(|| self.prefix.clone());
        (*owner != self.prefix).then(|| owner.trim_end_matches('.').to_owned())
    }

    /// Notes a certificate or a keytab that `key` names, for a running agent to watch.
    pub fn watch(&mut self, key: &str, credential: impl Credential + 'static) {
        self.credentials
            .push(NamedCredential { origin: self.origin(key).clone(), credential: Arc::new(credential) });
    }

    pub fn credentials(&self) -> &[NamedCredential] {
        &self.credentials
    }

    /// What was claimed.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// What the settings that were read so far come to.
    pub fn resolved(&self) -> &Resolved {
        &self.resolved
    }

    /// Sets what batch sizes are cut to, and the key that says so.
    pub fn limit_batches(&mut self, limit: usize, key: String) {
        if self.batch_limit.as_ref().is_none_or(|(lowest, _)| limit < *lowest) {
            self.batch_limit = Some((limit, key));
        }
    }

    /// Replaces the default of a setting that has not been read yet.
    pub fn imply(&mut self, key: &str, value: String) {
        self.implied.insert(key.to_owned(), value);
    }

    /// Warns of each key that no declaration read so far covers.
    pub fn warn_of_unknown_keys(&mut self) {
        for key in self.keys_under("") {
            if self.is_known(key) {
                continue;
            }
            let message = match nearest(key, self.declared.iter().map(|spec| spec.name)) {
                Some(meant) => format!("is not a setting and is ignored; did you mean `{meant}`?"),
                None => "is not a setting of this type and is ignored".to_owned(),
            };
            self.warn_as(Code::UnknownSetting, key, message);
        }
    }

    /// The keys and values as written.
    pub fn entries(&self) -> BTreeMap<String, String> {
        self.properties
            .under(&self.prefix)
            .map(|(key, entry)| (key.to_owned(), entry.value.clone()))
            .collect()
    }

    /// Those values of this agent's sources that `is_wanted`. A reload takes a change in them for one in the
    /// setting `label`.
    pub fn values_of_sources(&mut self, label: &str, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let agent = self.prefix.split('.').next().unwrap_or_default();
        let values = self.properties.under(&format!("{agent}.sources.")).map(|(_, entry)| &entry.value);
        let wanted: BTreeSet<_> = values.filter(|value| is_wanted(value)).cloned().collect();
        if !wanted.is_empty() {
            self.resolved.set(label, format!("{wanted:?}"), true);
        }
        wanted
    }

    /// The keys and values for showing. An unknown key may be a misspelt secret, so it is left out.
    pub fn masked_entries(&self) -> BTreeMap<String, String> {
        let shown = |(key, value): (String, String)| {
            let value =
                if self.is_secret(&key) { MASK.to_owned() } else { secrets::mask(&value).into_owned() };
            (key, value)
        };
        self.entries()
            .into_iter()
            .filter(|(key, _)| self.is_known(key))
            .map(shown)
            .chain(self.shown_parts.clone())
            .collect()
    }

    pub(super) fn keys_under(&self, prefix: &str) -> Vec<&'a str> {
        self.properties.under(&format!("{}{prefix}", self.prefix)).map(|(rest, _)| rest).collect()
    }

    /// The setting's value under any of its names, else its default.
    pub(super) fn value<T: Value>(&mut self, spec: &Spec) -> Checked<Option<T>> {
        let implied = self.implied.get(spec.name).cloned();
        match (self.written_name(spec), implied.as_deref().or(spec.default)) {
            (Some(key), _) => self.parse(key, spec).map(Some),
            (None, Some(default)) => {
                self.record(spec, spec.name, T::CANONICAL(default));
                T::parse(default).map(Some).map_err(|cause| self.error(spec.name, cause))
            }
            (None, None) => Ok(None),
        }
    }

    pub(super) fn parse<T: Value>(&mut self, key: &str, spec: &Spec) -> Checked<T> {
        let entry = self.entry(key).ok_or(Invalid)?;
        if entry.filtering == Filtering::Awaited {
            // Any value that fits will do, so that the rest of the component can be checked.
            let stand_ins = [spec.default.unwrap_or(&entry.value), "1", "localhost:1", "http://localhost"];
            return stand_ins.into_iter().find_map(|text| T::parse(text).ok()).ok_or_else(|| {
                self.warn(
                    key,
                    "comes from a config filter, so this component is checked only when the agent starts",
                );
                Invalid
            });
        }
        let is_secret = T::SECRET || entry.is_filtered();
        let shown = if is_secret { "a value".to_owned() } else { format!("`{}`", excerpt(&entry.value)) };
        let placeholder = !spec.command_line && !T::TEMPLATE && is_placeholder(&entry.value);
        if let (true, Some(c)) = (T::PATTERN, entry.unescaped) {
            self.warn(key, format!(r"loses the backslash of `\{c}` to the properties syntax; write `\\{c}`"));
        }
        let cause = match T::parse(&entry.value) {
            Ok(value) => {
                if placeholder {
                    self.warn(
                        key,
                        format!(
                            "is {shown}, which {}",
                            why_unfilled("looks like", &entry.value, self.system)
                        ),
                    );
                }
                self.record(spec, key, T::CANONICAL(&entry.value));
                return Ok(value);
            }
            Err(_) if placeholder => why_unfilled("is", &entry.value, self.system),
            Err(cause) if entry.value.contains('#') => format!("{cause} (a comment must have its own line)"),
            Err(cause) if spec.has_more_in_java => format!("{cause}{}", self.java_hint()),
            Err(cause) => cause,
        };
        let fallback = T::when_unreadable().or(spec.default.filter(|_| spec.lenient));
        match fallback.and_then(|text| Some((text, T::parse(text).ok()?))) {
            Some((text, value)) => {
                self.warn(key, format!("is {shown}, which {cause}; {text} is used"));
                self.record(spec, key, T::CANONICAL(text));
                Ok(value)
            }
            None => Err(self.error(key, format!("is {shown}, which {cause}"))),
        }
    }

    pub(super) fn clamp_batch(&mut self, spec: &Spec, size: usize) -> usize {
        let Some((limit, limit_key)) = self.batch_limit.clone().filter(|(limit, _)| size > *limit) else {
            return size;
        };
        let key = self.written_name(spec).unwrap_or(spec.name);
        self.warn(key, format!("is {size}, but `{limit_key}` is {limit}; batches are cut to {limit}"));
        self.record(spec, key, limit.to_string());
        limit
    }

    /// Notes the effective value of a setting that is written as `key`.
    pub(super) fn record(&mut self, spec: &Spec, key: &str, text: String) {
        let name = if spec.old_names.contains(&key) { spec.name } else { key };
        let is_secret = self.is_secret(key);
        self.resolved.set(name, text, is_secret);
    }

    fn is_secret(&self, key: &str) -> bool {
        let is_declared_secret = || self.spec_of(key).is_none_or(|spec| spec.secret || spec.command_line);
        self.class_keys.get(key).copied().unwrap_or_else(is_declared_secret)
            || self.entry(key).is_some_and(Entry::is_filtered)
    }

    fn is_known(&self, key: &str) -> bool {
        self.spec_of(key).is_some() || self.class_keys.contains_key(key)
    }

    /// A wide family of keys without effect may enclose one that works.
    pub(super) fn is_only_covered_by(&self, spec: &Spec, key: &str) -> bool {
        let is_own_setting =
            |other: &&Spec| !other.no_effect && (other.name == key || other.old_names.contains(&key));
        spec.covers(key) && !self.declared.iter().any(is_own_setting)
    }

    fn written_name(&self, spec: &Spec) -> Option<&'static str> {
        [spec.name].iter().chain(spec.old_names).copied().find(|name| self.entry(name).is_some())
    }

    fn spec_of(&self, key: &str) -> Option<&'static Spec> {
        self.declared.iter().copied().find(|spec| spec.covers(key))
    }

    fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.properties.get(&format!("{}{key}", self.prefix))
    }

    fn origin(&self, key: &str) -> &'a Origin {
        self.entry(key).map_or(self.anchor, |entry| &entry.origin)
    }
}

/// The ways in which guides mark what the reader must fill in, and a `${...}` that nothing resolved.
fn is_placeholder(value: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(^|[^%$])\{[A-Z][A-Z_]+\}|^\$[A-Za-z_]+$|^<[[:word:] -]+>$",
            r"|\$\{[[:word:].:]+\}|\*{4}|^host_(ip|port)",
        ))
        .expect("a valid pattern")
    });
    PLACEHOLDER.is_match(value)
}
