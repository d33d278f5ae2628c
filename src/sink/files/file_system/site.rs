//! Hadoop's `core-site.xml` and `hdfs-site.xml`, found where `flume-ng` would find them.

use std::collections::BTreeMap;
use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use roxmltree::{Document, Node, ParsingOptions};

use super::local::LocalDisk;
use super::{FileSystem, Scheme};
use crate::config::SystemProperties;
use crate::files::parent;

pub const NO_DEFAULT: &str =
    "no core-site.xml in --conf, HADOOP_CONF_DIR or HADOOP_HOME sets fs.defaultFS to a cluster";

const MAX_FILE_BYTES: usize = 16 << 20;
/// Of includes, and of `${...}` within `${...}`.
const MAX_DEPTH: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Site {
    pub values: BTreeMap<String, String>,
    /// Keys that a later file cannot set again.
    finals: Vec<String>,
}

impl Site {
    pub fn load(system: &SystemProperties) -> io::Result<Self> {
        let directories = directories(system);
        let mut site = Self::default();
        for name in ["core-site.xml", "hdfs-site.xml"] {
            if let Some(path) =
                directories.iter().map(|directory| directory.join(name)).find(|path| path.is_file())
            {
                site.add_file(&path, 0)?;
            }
        }
        let resolved = site.values.iter().map(|(key, value)| (key.clone(), site.resolve(value, system)));
        Ok(Self { values: resolved.collect(), ..site })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// Never [`Scheme::Default`], and never HDFS without a host.
    pub fn default_scheme(&self) -> io::Result<Scheme> {
        let url = self.get("fs.defaultFS").or(self.get("fs.default.name")).unwrap_or("file:///");
        let cause = match Scheme::split(url) {
            Ok((Scheme::Local, _)) => return Ok(Scheme::Local),
            Ok((Scheme::Hdfs(authority), _)) if !authority.is_empty() => return Ok(Scheme::Hdfs(authority)),
            Ok(_) => "names no cluster".into(),
            Err(cause) => cause,
        };
        Err(io::Error::other(format!("fs.defaultFS is `{url}`, which {cause}")))
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> io::Result<()> {
        let refusal =
            |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", path.display()));
        if depth > MAX_DEPTH {
            return Err(refusal(&"it includes itself"));
        }
        let bytes =
            LocalDisk.read(&path.to_string_lossy(), MAX_FILE_BYTES).map_err(|error| refusal(&error))?;
        let text = String::from_utf8_lossy(&bytes);
        let options = ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = Document::parse_with_options(&text, options).map_err(|error| refusal(&error))?;
        for node in document.descendants() {
            if node.has_tag_name("property") {
                self.add_property(node);
            } else if let Some(href) = node.attribute("href").filter(|_| node.has_tag_name("include")) {
                let included = parent(path).join(href.strip_prefix("file:").unwrap_or(href));
                if included.exists() || !node.children().any(|child| child.has_tag_name("fallback")) {
                    self.add_file(&included, depth + 1)?;
                }
            }
        }
        Ok(())
    }

    fn add_property(&mut self, property: Node) {
        let field = |name| {
            let element = || property.children().find(|child| child.has_tag_name(name));
            let text =
                || Some(element()?.children().filter(Node::is_text).filter_map(|part| part.text()).collect());
            let text: String = property.attribute(name).map(String::from).or_else(text)?;
            Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let Some((name, value)) =
            field("name").filter(|name| !self.finals.contains(name)).zip(field("value"))
        else {
            return;
        };
        if field("final").is_some_and(|text| text == "true") {
            self.finals.push(name.clone());
        }
        self.values.insert(name, value);
    }

    /// Fills in `${key}` and `${env.NAME}`. What cannot be resolved stays.
    fn resolve(&self, value: &str, system: &SystemProperties) -> String {
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{([^}$ ]+?)(?::-([^}$]*))?\}").expect("a valid pattern"));
        let mut value = value.to_owned();
        for _ in 0..MAX_DEPTH {
            let mut added = value.len();
            let filled = REFERENCE.replace_all(&value, |found: &Captures| {
                let known = match found[1].strip_prefix("env.") {
                    Some(name) => env::var(name).ok().or(found.get(2).map(|default| default.as_str().into())),
                    None => system.get(&found[1]).or_else(|| self.values.get(&found[1]).cloned()),
                };
                added += known.as_ref().map_or(0, String::len);
                known.filter(|_| added <= MAX_VALUE_BYTES).unwrap_or_else(|| found[0].to_owned())
            });
            value = filled.into_owned();
        }
        value
    }
}

/// Flume's own class path, and then what `hadoop classpath` would add.
fn directories(system: &SystemProperties) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let lists = [
        system.get("java.class.path").map(Into::into),
        variable("FLUME_CLASSPATH"),
        variable("HADOOP_CONF_DIR"),
    ];
    let program = (variable("PATH").iter().flat_map(env::split_paths))
        .find_map(|directory| directory.join("hadoop").canonicalize().ok());
    let homes = [variable("HADOOP_HOME"), variable("HADOOP_PREFIX")].into_iter().flatten().map(PathBuf::from);
    let homes = homes.chain(program.iter().map(|program| parent(parent(program)).to_owned()));
    (lists.iter().flatten().flat_map(env::split_paths))
        .filter(|directory| !directory.as_os_str().is_empty())
        .chain(homes.flat_map(|home| [home.join("etc/hadoop"), home.join("conf")]))
        // Where the vendors' wrappers around that program look.
        .chain(program.iter().map(|_| "/etc/hadoop/conf".into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(files: &[(&str, &str)]) -> io::Result<Site> {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in files.iter() {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        Site::load(&SystemProperties::new([&*format!(
            "java.class.path=/absent:{}",
            directory.path().display()
        )]))
    }

    #[test]
    fn files_as_people_save_them() {
        let core = "\u{feff}<?xml version=\"1.0\"?>\r\n<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">
            <property><name> fs.default.name </name><value><!-- ours -->\r\n hdfs://${nn}:${env.NO_SUCH:-9000}/ </value></property>
            <xi:include href=\"more.xml\"/><xi:include href=\"absent.xml\"><xi:fallback/></xi:include>
            <property><name>loop</name><value>${loop}${loop}${loop}</value></property></configuration>";
        let more = "<configuration><property name=\"nn\" value=\"master\" final=\"true\"/></configuration>";
        let hdfs = "<configuration><property><name>nn</name><value>other</value></property></configuration>";
        let site = load(&[("core-site.xml", core), ("more.xml", more), ("hdfs-site.xml", hdfs)]).unwrap();
        assert_eq!(site.default_scheme().unwrap(), Scheme::Hdfs("master:9000".into()));
    }

    #[test]
    fn a_broken_file_or_another_default_scheme_is_named() {
        let cause =
            load(&[("core-site.xml", "<configuration>\n<property></value>")]).unwrap_err().to_string();
        assert!(cause.contains("core-site.xml: ") && cause.contains("2:11"), "{cause}");
        let cause = load(&[("core-site.xml", "<c><include href='core-site.xml'/></c>")]).unwrap_err();
        assert!(cause.to_string().ends_with("it includes itself"));
        let site =
            load(&[("core-site.xml", "<c><property name='fs.defaultFS' value='viewfs://x'/></c>")]).unwrap();
        assert!(site.default_scheme().unwrap_err().to_string().contains("scheme `viewfs`"));
    }
}
