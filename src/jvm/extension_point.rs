//! The kinds of Java class, and the short names that stand for a class of each kind.

/// The contract that a class has with Flume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtensionPoint {
    Interceptor,
    Source,
    Sink,
    Serializer,
    HttpHandler,
    Selector,
}

/// A name, which ignores letter case, and its class.
type ShortName = (&'static str, &'static str);

/// Those of Flume 1.6 to 1.11 that flumen has no type for.
const SOURCES_IN_JAVA: &[ShortName] = &[("jms", "org.apache.flume.source.jms.JMSSource")];
const SINKS_IN_JAVA: &[ShortName] = &[
    ("asynchbase", "org.apache.flume.sink.hbase.AsyncHBaseSink"),
    ("elasticsearch", "org.apache.flume.sink.elasticsearch.ElasticSearchSink"),
    ("hbase", "org.apache.flume.sink.hbase.HBaseSink"),
    ("hbase2", "org.apache.flume.sink.hbase2.HBase2Sink"),
    ("hive", "org.apache.flume.sink.hive.HiveSink"),
    ("irc", "org.apache.flume.sink.irc.IRCSink"),
    ("morphline_solr", "org.apache.flume.sink.solr.morphline.MorphlineSolrSink"),
];

impl ExtensionPoint {
    /// For people, and for the host.
    pub fn word(self) -> &'static str {
        match self {
            Self::Interceptor => "interceptor",
            Self::Source => "source",
            Self::Sink => "sink",
            Self::Serializer => "serializer",
            Self::HttpHandler => "handler",
            Self::Selector => "selector",
        }
    }

    /// The class that one of Flume's short names stands for, if flumen has no such type.
    pub(super) fn class_of(self, name: &str) -> Option<&'static str> {
        let names = match self {
            Self::Source => SOURCES_IN_JAVA,
            Self::Sink => SINKS_IN_JAVA,
            _ => &[],
        };
        names.iter().find(|(short, _)| short.eq_ignore_ascii_case(name)).map(|(_, class)| *class)
    }
}
