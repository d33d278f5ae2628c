//! The four servers at the end of the pipeline.

use std::io;
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::clusters::{Clusters, TOPIC};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Kafka,
    OceanBase,
    Hdfs,
    DataHub,
}

impl Store {
    pub const ALL: [Self; 4] = [Self::Kafka, Self::OceanBase, Self::Hdfs, Self::DataHub];
}

pub struct Stores<'a> {
    pub clusters: Clusters,
    database: Database,
    database_port: u16,
    hub: Hub<'a>,
}

impl<'a> Stores<'a> {
    pub fn start(scratch: &'a Scratch) -> Self {
        let (clusters, database) = (Clusters::start(scratch), Database::oceanbase());
        database.sql(
            "CREATE TABLE soak (message VARCHAR(40), createTime DATETIME);
             CREATE USER app IDENTIFIED BY 'secret'; GRANT ALL ON test.* TO app",
        );
        let database_port = relay_to(database.home.path("data/run/sql.sock"));
        let hub = scratch.hub("lab/soak", "--shards 2 --memory 1024");
        Self { clusters, database, database_port, hub }
    }

    /// The settings of a sink of the agent with this name.
    pub fn sink(&self, store: Store, agent: &str) -> String {
        match store {
            Store::Kafka => self.clusters.kafka.component(
                KAFKA_SINK,
                &format!("kafka.topic={TOPIC};kafka.producer.transactional.id={agent}"),
            ),
            Store::OceanBase => format!(
                "type=oceanbase;hostname=127.0.0.1;port={};databaseName=test;tableName=soak;user=app;password=secret;\
                 checkpointTable=soak_checkpoint",
                self.database_port
            ),
            Store::Hdfs => format!(
                "{NO_ROLLS};hdfs.rollInterval=7;hdfs.fileType=CompressedStream;hdfs.codeC=gzip;hdfs.filePrefix={agent};hdfs.path=hdfs://lake/soak"
            ),
            Store::DataHub => self.hub.component("serializer=BLOB;datahub.batchTimeout=1"),
        }
    }

    pub fn signal(&self, store: Store, signal: Signal) {
        match store {
            Store::Kafka => self.clusters.kafka.signal(signal),
            Store::OceanBase => self.database.signal(signal),
            Store::Hdfs => self.clusters.hdfs.process.signal(signal),
            Store::DataHub => self.hub.process.signal(signal),
        }
    }

    pub fn take_down(&mut self, store: Store) {
        match store {
            Store::Kafka => self.clusters.kafka.kill(),
            Store::OceanBase => self.database.kill(),
            Store::Hdfs => self.clusters.stop_hdfs(),
            // It keeps its records in memory, so it cannot be killed.
            Store::DataHub => drop(self.hub.run("inject outage")),
        }
    }

    pub fn bring_up(&mut self, store: Store) {
        match store {
            Store::Kafka => {
                self.clusters.kafka.restart();
                self.clusters.kafka.await_replicas();
            }
            Store::OceanBase => self.database.restart(),
            Store::Hdfs => self.clusters.start_hdfs(),
            Store::DataHub => drop(self.hub.run("heal")),
        }
    }

    /// A line for every event that it holds, as often as it holds it. In Kafka those are the committed ones.
    pub fn read(&self, store: Store) -> String {
        match store {
            Store::Kafka => {
                self.clusters.kafka.read(TOPIC, 0).iter().map(|record| record.text() + "\n").collect()
            }
            Store::OceanBase => self.database.sql("SELECT message FROM soak"),
            Store::Hdfs => self.clusters.hdfs.read("/soak").into_values().collect(),
            Store::DataHub => self.hub.run("read"),
        }
    }
}

/// The engine has a network of its own, so a loopback port leads to its Unix socket.
fn relay_to(socket: PathBuf) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = UnixStream::connect(&socket) else { continue };
            std::thread::spawn(move || {
                std::thread::scope(|scope| {
                    scope.spawn(|| (io::copy(&mut &client, &mut &server), server.shutdown(Shutdown::Both)));
                    let _ = (io::copy(&mut &server, &mut &client), client.shutdown(Shutdown::Both));
                });
            });
        }
    });
    port
}
