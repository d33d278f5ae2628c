//! Settings for log4j 1.2 and 2, made from the user's, in which our log takes the place of Flume's.
//!
//! An appender is Flume's log if the root logger has it, or if it names the file of Flume's log or of ours. Any other
//! may be a plug-in's output, so it stays, and so do the levels of named loggers.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use roxmltree::{Document, Node};

const OUR_APPENDER: &str = "flumen";
/// It logs at every level of our log, as our own logger sink does.
const LOGGER_SINK: &str = "org.apache.flume.sink.LoggerSink";
/// `Printed.java` reads this form.
const CONSOLE: &str = r#"<Console name="flumen"><PatternLayout charset="UTF-8" pattern="&#127;log4j %p %c %m%n%ex&#127;"/></Console>"#;

pub struct Files {
    pub log4j_1: PathBuf,
    pub log4j_2: PathBuf,
}

/// `options` are the JVM's, with the class path. Blocks.
pub fn write(options: &[String], level: &str, directory: &Path) -> io::Result<Files> {
    let log_files = ["flume.log", "flumen.log", "flume.log.file}"].into_iter();
    let root = Root { level, log_files: log_files.chain(property(options, "flume.log.file")).collect() };

    let named = property(options, "log4j.configuration");
    let own = read_users(options, named, "log4j.properties").unwrap_or_default();
    let own = java_properties::read(&own[..]).unwrap_or_default().into_iter().collect();
    let mut properties = Vec::new();
    let made = root.in_properties(own, property(options, "flume.root.logger"));
    java_properties::write(&mut properties, &made.into_iter().collect()).map_err(io::Error::other)?;

    let named =
        property(options, "log4j2.configurationFile").or(property(options, "log4j.configurationFile"));
    let own = read_users(options, named, "log4j2.xml").unwrap_or_default();
    let xml = root.in_xml(&String::from_utf8_lossy(&own));
    let xml = xml
        .or_else(|| root.in_xml("<Configuration><Appenders></Appenders><Loggers></Loggers></Configuration>"));

    let files = Files { log4j_1: directory.join("log4j.properties"), log4j_2: directory.join("log4j2.xml") };
    fs::write(&files.log4j_1, properties)?;
    fs::write(&files.log4j_2, xml.unwrap_or_default())?;
    Ok(files)
}

fn property<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    options.iter().rev().find_map(|option| option.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='))
}

/// The file that a property names, else the one with the usual name, from a directory on the class path.
fn read_users(options: &[String], named: Option<&str>, usual: &str) -> Option<Vec<u8>> {
    let class_path = options.iter().skip_while(|option| *option != "-cp").nth(1)?;
    let name = named.map_or(usual, |name| name.trim_start_matches("file:"));
    let on_class_path = class_path.split(':').map(|directory| Path::new(directory).join(name));
    let mut places = on_class_path.chain(named.map(|_| name.into()));
    fs::read(places.find(|path| path.is_file())?).ok()
}

struct Root<'a> {
    level: &'a str,
    /// How the path of a log may end.
    log_files: Vec<&'a str>,
}

impl Root<'_> {
    fn is_log_file(&self, value: &str) -> bool {
        self.log_files.iter().any(|name| value.trim().ends_with(name)) || value.contains("flume.log.file")
    }

    fn in_properties(
        &self,
        mut own: BTreeMap<String, String>,
        root_option: Option<&str>,
    ) -> BTreeMap<String, String> {
        fn appender_of(key: &str) -> Option<&str> {
            key.strip_prefix("log4j.appender.")?.split('.').next()
        }
        let lists = ["log4j.rootLogger", "log4j.rootCategory", "flume.root.logger"].map(|key| own.get(key));
        let lists = lists.into_iter().flatten().map(String::as_str).chain(root_option);
        let of_root = lists.flat_map(|list| list.split(',')).map(str::trim);
        let by_file =
            own.iter().filter(|(_, value)| self.is_log_file(value)).filter_map(|(key, _)| appender_of(key));
        let replaced: HashSet<_> = of_root.chain(by_file).map(String::from).collect();

        let mut made = BTreeMap::new();
        own.retain(|key, _| appender_of(key).is_none_or(|appender| !replaced.contains(appender)));
        for (key, value) in &own {
            let Some(logger) = key.strip_prefix("log4j.logger.").or(key.strip_prefix("log4j.category."))
            else {
                made.insert(key.clone(), value.clone());
                continue;
            };
            let mut words = value.split(',').map(str::trim);
            let level = words.next();
            let (lost, mut kept): (Vec<_>, Vec<_>) = words.partition(|appender| replaced.contains(*appender));
            let additivity = own.get(&format!("log4j.additivity.{logger}"));
            if !lost.is_empty() && additivity.is_some_and(|value| value.trim().eq_ignore_ascii_case("false"))
            {
                kept.push(OUR_APPENDER);
            }
            made.insert(key.clone(), Vec::from_iter(level.into_iter().chain(kept)).join(","));
        }
        made.insert("log4j.rootLogger".into(), format!("{},{OUR_APPENDER}", self.level));
        made.insert(format!("log4j.appender.{OUR_APPENDER}"), "flumen.host.Log4jAppender".into());
        made.entry(format!("log4j.logger.{LOGGER_SINK}")).or_insert("INFO".into());
        made
    }

    /// Nothing if the text is not of the usual form.
    fn in_xml(&self, own: &str) -> Option<String> {
        let document = Document::parse(own).ok()?;
        let part = |name| document.root_element().children().find(|node| is_named(node, name));
        let (appenders, loggers) = (part("Appenders")?, part("Loggers")?);
        let is_root = |logger: &Node| is_named(logger, "Root") || is_named(logger, "AsyncRoot");
        let mut replaced: HashSet<_> =
            loggers.children().filter(is_root).flat_map(references).map(|(_, appender)| appender).collect();

        let mut edits: Vec<(Range<usize>, String)> = Vec::new();
        for appender in appenders.children().filter(Node::is_element) {
            let name = attribute(&appender, "name").unwrap_or_default();
            let mut values = appender
                .descendants()
                .flat_map(|node| node.attributes().map(|one| one.value()).chain(node.text()));
            if replaced.contains(name) || values.any(|value| self.is_log_file(value)) {
                replaced.insert(name);
                edits.push((appender.range(), String::new()));
            }
        }
        let to_ours = format!(r#"<AppenderRef ref="{OUR_APPENDER}"/>"#);
        for logger in loggers.children() {
            if is_root(&logger) {
                edits.push((logger.range(), String::new()));
                continue;
            }
            let stands_alone =
                attribute(&logger, "additivity").is_some_and(|value| value.eq_ignore_ascii_case("false"));
            let mut substitute = if stands_alone { to_ours.clone() } else { String::new() };
            for (place, _) in references(logger).filter(|(_, appender)| replaced.contains(appender)) {
                edits.push((place, std::mem::take(&mut substitute)));
            }
        }
        let mut root = format!(r#"<Root level="{}">{to_ours}</Root>"#, self.level);
        if !loggers.children().any(|logger| attribute(&logger, "name") == Some(LOGGER_SINK)) {
            root += &format!(r#"<Logger name="{LOGGER_SINK}" level="INFO"/>"#);
        }
        for (list, added) in [(appenders, CONSOLE.to_owned()), (loggers, root)] {
            let closing_tag = list.range().start + own[list.range()].rfind("</")?;
            edits.push((closing_tag..closing_tag, added));
        }

        let mut made = own.to_owned();
        edits.sort_by_key(|(place, _)| std::cmp::Reverse(place.start));
        for (place, text) in edits {
            made.replace_range(place, &text);
        }
        Some(made)
    }
}

/// log4j does not mind the case of names.
fn is_named(node: &Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

fn attribute<'a>(node: &Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|one| one.name().eq_ignore_ascii_case(name)).map(|one| one.value())
}

/// The place of each reference of a logger, and the appender's name.
fn references<'a>(logger: Node<'a, 'a>) -> impl Iterator<Item = (Range<usize>, &'a str)> {
    logger.children().filter_map(|node| Some((node.range(), attribute(&node, "ref")?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root() -> Root<'static> {
        Root { level: "WARN", log_files: vec!["flume.log"] }
    }

    #[test]
    fn properties_lose_the_appenders_of_flumes_log_and_keep_a_plugins_own() {
        let read = |text: &str| {
            BTreeMap::from_iter(java_properties::read(text.replace(' ', "\n").as_bytes()).unwrap())
        };
        let own = "log4j.rootLogger=INFO,A log4j.appender.A=File log4j.appender.A.File=a.log \
            log4j.appender.B=File log4j.appender.B.File=logs/flume.log log4j.appender.C.File=audit.log \
            log4j.logger.x=DEBUG,A,C log4j.logger.y=,B log4j.additivity.y=false";
        let expected = "log4j.rootLogger=WARN,flumen log4j.appender.flumen=flumen.host.Log4jAppender \
            log4j.appender.C.File=audit.log log4j.logger.x=DEBUG,C log4j.logger.y=,flumen log4j.additivity.y=false \
            log4j.logger.org.apache.flume.sink.LoggerSink=INFO";
        assert_eq!(root().in_properties(read(own), None), read(expected));
    }

    #[test]
    fn xml_loses_the_appenders_of_flumes_log_and_keeps_a_plugins_own() {
        let own = "<c><appenders><F name='A'/><F name='B' fileName='flume.log'/><F name='C'/></appenders><Loggers>\
            <L name='x'><R ref='A'/><R ref='C'/></L><L name='y' additivity='false'><R ref='A'/><R ref='B'/></L>\
            <Root><R ref='A'/></Root></Loggers></c>";
        let ours = r#"<AppenderRef ref="flumen"/>"#;
        let expected = format!(
            "<c><appenders><F name='C'/>{CONSOLE}</appenders><Loggers><L name='x'><R ref='C'/></L>\
            <L name='y' additivity='false'>{ours}</L><Root level=\"WARN\">{ours}</Root>\
            <Logger name=\"{LOGGER_SINK}\" level=\"INFO\"/></Loggers></c>"
        );
        assert_eq!(root().in_xml(own).unwrap(), expected);

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let cut = random.usize(..own.len());
            let damaged = [&own[..cut], &own[random.usize(cut..own.len())..]].concat();
            if let Some(made) = root().in_xml(&damaged) {
                assert!(Document::parse(&made).is_ok() && made.contains(CONSOLE), "{made}");
            }
        }
    }
}
