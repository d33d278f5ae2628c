//! The two stores that have several nodes, and what happens to one node at a time.

use crate::support::*;

pub const TOPIC: &str = "soak";
pub const DATA_NODES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum NodeFault {
    MoveLeaders,
    StopBroker(u8),
    CrashBroker(u8),
    RestartBrokersInTurn,
    StopDataNode(usize),
    RestartHdfsInTurn,
    /// The active NameNode stops, and the other takes over.
    FailOver,
}

pub struct Clusters {
    pub kafka: KafkaCluster,
    pub hdfs: Cluster,
}

impl NodeFault {
    pub fn all(random: &mut fastrand::Rng) -> [Self; 8] {
        [
            Self::MoveLeaders,
            Self::MoveLeaders,
            Self::StopBroker(random.u8(1..=3)),
            Self::CrashBroker(random.u8(1..=3)),
            Self::RestartBrokersInTurn,
            Self::StopDataNode(random.usize(..DATA_NODES)),
            Self::RestartHdfsInTurn,
            Self::FailOver,
        ]
    }

    pub fn is_of_hdfs(self) -> bool {
        matches!(self, Self::StopDataNode(_) | Self::RestartHdfsInTurn | Self::FailOver)
    }
}

impl Clusters {
    /// Leaves the settings of `hdfs://lake` in the directory `hadoop`.
    pub fn start(scratch: &Scratch) -> Self {
        let kafka = KafkaCluster::start();
        kafka.place_topic(TOPIC, "123 231 312", &["min.insync.replicas=2"]);
        let hdfs = scratch.cluster(SMALL_JVM, &["ha", &format!("datanodes={DATA_NODES}")]);
        scratch.site("hadoop/hdfs-site.xml", &hdfs.name_service());
        Self { kafka, hdfs }
    }

    pub fn inject(&self, fault: NodeFault) {
        let Self { kafka, hdfs } = self;
        match fault {
            NodeFault::MoveLeaders => kafka.move_leaders(TOPIC),
            NodeFault::StopBroker(id) => kafka.stop_broker(id),
            NodeFault::CrashBroker(id) => kafka.crash_broker(id),
            NodeFault::RestartBrokersInTurn => {
                for id in KafkaCluster::BROKERS {
                    kafka.stop_broker(id);
                    self.heal(NodeFault::StopBroker(id));
                }
            }
            NodeFault::StopDataNode(number) => hdfs.stop_data_node(number),
            NodeFault::RestartHdfsInTurn => {
                for _ in &hdfs.name_nodes {
                    hdfs.fail_over();
                    hdfs.restart_name_node(self.standby());
                }
                for number in 0..DATA_NODES {
                    hdfs.stop_data_node(number);
                    hdfs.start_data_node(number);
                }
            }
            NodeFault::FailOver => {
                hdfs.stop_name_node(hdfs.active_name_node());
                hdfs.fail_over();
            }
        }
    }

    pub fn heal(&self, fault: NodeFault) {
        match fault {
            NodeFault::StopBroker(id) | NodeFault::CrashBroker(id) => {
                self.kafka.start_broker(id);
                self.kafka.await_replicas();
            }
            NodeFault::StopDataNode(number) => self.hdfs.start_data_node(number),
            NodeFault::FailOver => self.hdfs.restart_name_node(self.standby()),
            NodeFault::MoveLeaders | NodeFault::RestartBrokersInTurn | NodeFault::RestartHdfsInTurn => {}
        }
    }

    /// Leaves only the standby NameNode.
    pub fn stop_hdfs(&self) {
        for number in 0..DATA_NODES {
            self.hdfs.stop_data_node(number);
        }
        self.hdfs.stop_name_node(self.hdfs.active_name_node());
    }

    pub fn start_hdfs(&self) {
        self.hdfs.restart_name_node(self.hdfs.active_name_node());
        for number in 0..DATA_NODES {
            self.hdfs.start_data_node(number);
        }
    }

    fn standby(&self) -> usize {
        1 - self.hdfs.active_name_node()
    }
}
