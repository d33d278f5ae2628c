//! The settings, checked.

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::output::Output;
use crate::config::{BatchSize, Checked, Count, Seconds, Section, Value, key, nested, settings};
use crate::fault::Fault;
use crate::wire::datahub::{Access, Client, Error, Name, ShardIds};

settings! {
    pub struct Datahub {
        pub access: Access = nested(),
        /// The subscription that keeps the offsets.
        pub subscription: Name = key("datahub.subId"),
        /// The shards to read. Without it, the readers of the subscription share all shards.
        pub shards: Option<ShardIds> = key("datahub.shard.ids"),
        /// Resets the subscription to this local time, `yyyy-MM-dd HH:mm:ss`, once for each value.
        start_time: Option<LocalTime> = key("datahub.startTime"),
        /// Most records in one read, and in one put. DataHub gives 1000 at most.
        pub batch_size: BatchSize = key("datahub.batchSize").default("1000").lenient(),
        /// The most seconds between two reads of a quiet shard. What is read is put at once.
        pub batch_timeout: Seconds = key("datahub.batchTimeout").default("5"),
        /// How often a failed read is tried again, a second apart, before the fault is raised. Reading never gives up.
        pub retries: u16 = key("datahub.retryTimes").default("3"),
        /// Whether commits wait for their interval. Otherwise they follow within a second. Either way
        /// only events that are safe count.
        pub auto_commit: bool = key("datahub.autoCommit").default("true"),
        /// Seconds between commits.
        pub commit_interval: Seconds =
            key("datahub.offsetCommitTimeout").also(&["datahub.offsetCommitInterval"]).default("30"),
        /// Seconds of silence after which the other readers take over this one's shards.
        pub session_timeout: Count<86_400> = key("datahub.sessionTimeout").default("60"),
        pub output: Output = nested(),
    }
}

#[derive(Clone, Copy, Debug)]
struct LocalTime(DateTime);

impl Value for LocalTime {
    fn parse(text: &str) -> Result<Self, String> {
        let time = DateTime::strptime("%Y-%m-%d %H:%M:%S", text);
        time.map(Self).map_err(|_| "is not a time such as 2026-01-15 08:30:00".into())
    }
}

pub struct Plan {
    pub settings: Datahub,
    pub client: Client,
    pub start_time: Option<Timestamp>,
}

pub fn check(section: &mut Section) -> Checked<Plan> {
    let settings: Datahub = section.read()?;
    settings.output.warn_of_unused_keys(section);
    let zone = section.system().time_zone();
    let start_time = (settings.start_time.map(|LocalTime(time)| zone.to_timestamp(time)).transpose())
        .map_err(|error| section.error("datahub.startTime", format!("is out of range: {error}")))?;
    Ok(Plan { client: Client::new(settings.access.clone()), settings, start_time })
}

impl Plan {
    /// Whose offsets these are, for people.
    pub fn subject(&self) -> String {
        let Datahub { subscription, access, .. } = &self.settings;
        format!("subscription {subscription} of {}/{}", access.project, access.topic)
    }

    pub fn target(&self) -> String {
        self.settings.access.target()
    }

    pub fn fault(&self, error: &Error) -> Fault {
        error.fault("read", self.target())
    }
}
