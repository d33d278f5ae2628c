//! A real HDFS cluster, as `HadoopPeer.java` runs it.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Process, Scratch, connect, interop_file, read_until_closed};

/// Settings under which one file takes everything.
pub const NO_ROLLS: &str = "type=hdfs;hdfs.rollCount=0;hdfs.rollSize=0;hdfs.rollInterval=0";

pub struct Cluster {
    control: u16,
    pub name_nodes: Vec<String>,
    pub process: Process,
}

#[derive(Debug, PartialEq)]
pub struct Block {
    /// Rises with each repair.
    pub generation: usize,
    /// In the order of the pipeline, while the block is open.
    pub nodes: Vec<usize>,
}

impl Scratch {
    /// `arguments` are the peer's.
    pub fn cluster(&self, jvm_options: &str, arguments: &[&str]) -> Cluster {
        let mut java = self
            .java("hadoop", &format!("{jvm_options} -Xmx512m -Dorg.slf4j.simpleLogger.defaultLogLevel=warn"));
        java.arg(interop_file("peers/HadoopPeer.java")).args(arguments);
        let process = Process::spawn("cluster", java);
        let ready = process.expect_log("READY");
        let mut ports = ready.split(' ').skip(1);
        let control = ports.next().unwrap().parse().unwrap();
        let name_nodes = ports.map(|port| format!("127.0.0.1:{port}")).collect();
        Cluster { control, name_nodes, process }
    }

    /// A file's name for a cluster that runs in another directory.
    pub fn absolute(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Writes one of Hadoop's XML files. The settings are separated by `;`.
    pub fn site(&self, name: &str, settings: &str) {
        let pairs = settings.split(';').filter_map(|setting| setting.trim().split_once('='));
        let properties = pairs
            .map(|(key, value)| format!("<property><name>{key}</name><value>{value}</value></property>\n"));
        self.write(name, format!("<configuration>\n{}</configuration>\n", properties.collect::<String>()));
    }

    /// The text of every file under a directory, by its path from there.
    pub fn tree(&self, directory: &str) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for path in self.files(directory) {
            let name = path.file_name().unwrap().to_str().unwrap();
            let inner = format!("{directory}/{name}");
            if path.is_dir() {
                files.extend(
                    self.tree(&inner).into_iter().map(|(below, text)| (format!("{name}/{below}"), text)),
                );
            } else {
                files.insert(name.to_owned(), self.read(&inner));
            }
        }
        files
    }
}

impl Cluster {
    pub fn url(&self, path: &str) -> String {
        format!("hdfs://{}{path}", self.name_nodes[0])
    }

    /// Settings for `Scratch::site` under which `hdfs://lake` is the two NameNodes.
    pub fn name_service(&self) -> String {
        let [one, two] = &self.name_nodes[..] else { panic!("two NameNodes") };
        format!(
            "dfs.nameservices=lake;dfs.ha.namenodes.lake=a,b;
            dfs.namenode.rpc-address.lake.a={one};dfs.namenode.rpc-address.lake.b={two}"
        )
    }

    /// A stopped node is away without the NameNodes' knowledge. Nodes are numbered from 0.
    pub fn stop_data_node(&self, number: usize) {
        self.ask(&["stop-datanode", &number.to_string()]);
    }

    pub fn start_data_node(&self, number: usize) {
        self.ask(&["start-datanode", &number.to_string()]);
    }

    pub fn data_port(&self, number: usize) -> u16 {
        self.ask(&["data-port", &number.to_string()]).parse().unwrap()
    }

    pub fn last_block(&self, path: &str) -> Block {
        let answer = self.ask(&["last-block", path]);
        let mut numbers = answer.split(' ').map(|number| number.parse().unwrap());
        Block { generation: numbers.next().unwrap(), nodes: numbers.collect() }
    }

    pub fn stop_name_node(&self, number: usize) {
        self.ask(&["stop-namenode", &number.to_string()]);
    }

    /// Also starts one that was stopped. It is active again unless there was a failover.
    pub fn restart_name_node(&self, number: usize) {
        self.ask(&["restart-namenode", &number.to_string()]);
    }

    /// Makes the other NameNode the active one.
    pub fn fail_over(&self) {
        self.ask(&["failover"]);
    }

    pub fn active_name_node(&self) -> usize {
        self.ask(&["active"]).parse().unwrap()
    }

    #[track_caller]
    pub fn ask(&self, command: &[&str]) -> String {
        let mut socket = connect(self.control);
        writeln!(socket, "{}", command.join("\t")).unwrap();
        let answer = read_until_closed(socket);
        answer.strip_prefix("ok\n").unwrap_or_else(|| panic!("{command:?}: {answer}")).to_owned()
    }

    /// The files under a directory, by their paths from there.
    pub fn list(&self, directory: &str) -> Vec<String> {
        self.ask(&["list", directory])
            .lines()
            .map(|line| line.split('\t').next().unwrap().to_owned())
            .collect()
    }

    /// Each of those files, as Hadoop's own classes decode it.
    #[track_caller]
    pub fn read(&self, directory: &str) -> BTreeMap<String, String> {
        let copy = Scratch::new();
        self.ask(&["export", directory, &copy.absolute("exported")]);
        copy.tree("exported")
    }
}
