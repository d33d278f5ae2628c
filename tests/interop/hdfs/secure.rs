//! Kerberos, block tokens and AES.

use super::{AVRO_BODIES, Hdfs, Load, STREAM};
use crate::shared::Shared;
use crate::support::*;

const KERBEROS: &str = "-Djava.security.krb5.conf=krb5.conf";

/// Two NameNodes behind Kerberos. Agents run in its `home`, which has the keytabs.
static SECURE: Shared<(Hdfs, Process)> = Shared::new(|| {
    let scratch = Scratch::new();
    let kdc = crate::kerberos::kdc(&scratch, "1h");
    let cluster = scratch.cluster(&format!("{SMALL_JVM} {KERBEROS}"), &["secure", "datanodes=4"]);
    let [one, two] = &cluster.name_nodes[..] else { panic!("two NameNodes") };
    scratch.site(
        "hadoop/core-site.xml",
        "fs.defaultFS=hdfs://lake;hadoop.rpc.protection=privacy;fs.permissions.umask-mode=027",
    );
    scratch.site(
        "hadoop/hdfs-site.xml",
        &format!(
            "dfs.nameservices=lake;dfs.ha.namenodes.lake=b, a;dfs.data.transfer.protection=privacy;
            dfs.namenode.rpc-address.lake.a={one};dfs.namenode.rpc-address.lake.b={two}"
        ),
    );
    (Hdfs { cluster, home: scratch }, kdc)
});

fn secure_agent(scratch: &Scratch, name: &str, configuration: &str) -> Process {
    scratch.agent_with(name, configuration, &format!("--conf hadoop {KERBEROS} {WITH_METRICS}"))
}

fn secure_sink(settings: &str) -> String {
    format!("{NO_ROLLS};{STREAM};hdfs.path=hdfs://lake/secure;hdfs.retryInterval=2;{settings}")
}

fn login(name: &str) -> String {
    format!("hdfs.kerberosPrincipal={name}/localhost@FLUMEN.TEST;hdfs.kerberosKeytab={name}.keytab")
}

#[test]
fn each_refusal_of_kerberos_is_named() {
    let (Hdfs { home, .. }, _kdc) = &*SECURE.get();
    let refusals = [
        (String::new(), "it requires Kerberos"),
        (login("stranger"), "Kerberos: "),
        (login("absent"), "the keytab absent.keytab: No such file"),
        (format!("{};hdfs.proxyUser=root", login("client")), "not allowed to impersonate root"),
    ];
    let start = |(settings, cause): (String, &'static str)| {
        let name = cause.replace(|c: char| !c.is_alphabetic(), "");
        let source = TAIL.replace("positions", &name);
        (secure_agent(home, &name, &flow(&source, MEMORY, &secure_sink(&settings))), cause)
    };
    for (agent, cause) in refusals.map(start) {
        let fault = agent.expect_log("cannot write to hdfs://lake/secure");
        assert!(fault.contains(cause), "{fault}");
    }
}

#[test]
fn a_proxy_user_writes_through_a_failover_and_the_loss_of_a_data_node() {
    let (Hdfs { cluster, home }, _kdc) = &*SECURE.exclusive();
    let mut load = Load::new(home, "secure");
    let sink = secure_sink(&format!("{};hdfs.proxyUser=etl", login("client")));
    let agent = secure_agent(home, "secure", &load.flow(&sink));
    load.until_more_is_delivered(&agent);
    cluster.fail_over();
    load.until_more_is_delivered(&agent);
    // A NameNode that has just taken over knows only of the replicas that have been reported to it.
    let node = wait_for(|| {
        let (path, block) = load.open_block(cluster);
        block.nodes.get(1).copied().ok_or_else(|| format!("{path} is on {:?}", block.nodes))
    });
    cluster.stop_data_node(node);
    load.until_more_is_delivered(&agent);
    assert_eq!(load.finish_exactly(agent, cluster), 1);
    cluster.start_data_node(node);
    let files = cluster.ask(&["list", "/secure"]);
    assert!(files.lines().all(|line| line.ends_with("\tetl\trw-r-----")), "{files}");
}

#[test]
fn a_schema_is_read_under_kerberos() {
    let (Hdfs { cluster, home }, _kdc) = &*SECURE.get();
    home.write("line.avsc", r#"{"type": "fixed", "name": "Line", "size": 14}"#);
    cluster.ask(&["put", &home.absolute("line.avsc"), "/line.avsc"]);
    let settings =
        format!("{};{AVRO_BODIES};serializer.schemaURL=hdfs:///line.avsc;hdfs.path=/bodies", login("client"));
    let mut load = Load::new(home, "bodies");
    let agent = secure_agent(home, "bodies", &load.flow(&secure_sink(&settings)));
    load.deliver(&agent, 1);
    agent.stop();
    assert!(cluster.read("/bodies").values().next().unwrap().contains("\"Line\""));
}
