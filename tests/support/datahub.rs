//! The DataHub emulator as a process, with one topic and its subscription `lab`.

use std::fs::File;

use super::{FLUMEN, Process, Scratch, interop_file, peer, wait_for};

pub const ACCESS_ID: &str = "EXAMPLEACCESSID";
pub const ACCESS_KEY: &str = "example-secret-not-a-real-key";
/// The columns of the examples in the plug-in's guide.
pub const GUIDE_COLUMNS: &str =
    "id:BIGINT,name:STRING,gender:BOOLEAN,salary:DOUBLE,my_time:TIMESTAMP,decimal:DECIMAL";
pub const GUIDE_NAMES: &str = "id,name,gender,salary,my_time,decimal";

#[derive(Clone, Copy, Debug)]
pub enum Sdk {
    Java,
    Python,
}

pub struct Hub<'a> {
    pub process: Process,
    pub port: u16,
    scratch: &'a Scratch,
    project: String,
    topic: String,
}

impl Scratch {
    /// `path` is `PROJECT/TOPIC`, and `options` are those of `flumen lab datahub`.
    pub fn hub(&self, path: &str, options: &str) -> Hub<'_> {
        self.hub_at(0, path, options)
    }

    pub fn hub_at(&self, port: u16, path: &str, options: &str) -> Hub<'_> {
        let (project, topic) = path.split_once('/').unwrap();
        let mut hub = self.command(FLUMEN);
        hub.args(format!("{} --port {port} {options}", lab_arguments(project, topic)).split_whitespace());
        let process = Process::spawn("emulator", hub);
        let line = process.expect_log("listens at http://127.0.0.1:");
        let port = line.rsplit(':').next().unwrap().split(' ').next().unwrap().parse().unwrap();
        Hub { process, port, scratch: self, project: project.into(), topic: topic.into() }
    }
}

impl Process {
    /// Waits until a source has logged `what`, which is `took` or `gave up`, of each of these shards.
    #[track_caller]
    pub fn expect_shards(&self, what: &str, shards: &[&str]) {
        wait_for(|| {
            let log = self.log();
            let lines = log.lines().filter_map(|line| line.split_once(&format!("{what} shard")));
            let logged: Vec<_> = lines.flat_map(|(_, list)| list.split([' ', ','])).collect();
            shards
                .iter()
                .all(|shard| logged.contains(shard))
                .then_some(())
                .ok_or(format!("it {what} only {logged:?}"))
        });
    }
}

fn lab_arguments(project: &str, topic: &str) -> String {
    format!(
        "lab datahub --access-id {ACCESS_ID} --access-key {ACCESS_KEY} --project {project} --topic {topic}"
    )
}

impl Hub<'_> {
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The settings of a sink or a source, for `flow`. Later ones override earlier ones.
    pub fn component(&self, settings: &str) -> String {
        let (url, project, topic) = (self.url(), &self.project, &self.topic);
        format!(
            "type=datahub;datahub.endPoint={url};datahub.accessId={ACCESS_ID};datahub.accessKey={ACCESS_KEY};\
             datahub.project={project};datahub.topic={topic};{settings}"
        )
    }

    pub fn source(&self, settings: &str) -> String {
        self.component(&format!("datahub.subId=lab;datahub.batchTimeout=0;{settings}"))
    }

    /// Starts one of Alibaba's SDKs. Both drivers take the same arguments, such as `pb-lz4 read`.
    pub fn sdk(&self, sdk: Sdk, jvm_options: &str, arguments: &str) -> Process {
        let (mut command, driver) = match sdk {
            Sdk::Java => (
                self.scratch.java("datahub", &format!("{jvm_options} -Dfile.encoding=UTF-8")),
                "DatahubPeer.java",
            ),
            Sdk::Python => (self.scratch.command(peer("python").join("bin/python")), "datahub_peer.py"),
        };
        // A proxy from the environment would take the traffic off loopback.
        command.env("no_proxy", "*").env("PYTHONUTF8", "1").arg(interop_file("peers").join(driver));
        command.args([&self.url(), ACCESS_ID, ACCESS_KEY]).args(arguments.split(' '));
        Process::spawn(driver, command)
    }

    /// Runs a subcommand, such as `split 0`, and gives what it printed.
    #[track_caller]
    pub fn run(&self, action: &str) -> String {
        self.run_on(action, "")
    }

    #[track_caller]
    pub fn run_on(&self, action: &str, input: &str) -> String {
        let file = tempfile::NamedTempFile::new_in(self.scratch.root()).unwrap();
        std::fs::write(&file, input).unwrap();
        let arguments =
            format!("{} --port {} {action}", lab_arguments(&self.project, &self.topic), self.port);
        let mut command = self.scratch.command(FLUMEN);
        let output =
            command.args(arguments.split_whitespace()).stdin(File::open(&file).unwrap()).output().unwrap();
        assert!(output.status.success(), "{action}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Waits for at least so many records, and gives all as `read` prints them.
    #[track_caller]
    pub fn expect_records(&self, count: usize) -> Vec<String> {
        wait_for(|| match Vec::from_iter(self.run("read").lines().map(String::from)) {
            records if records.len() >= count => Ok(records),
            records => Err(format!("the topic has {} of {count} records", records.len())),
        })
    }
}
