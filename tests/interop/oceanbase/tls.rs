//! TLS, against MariaDB.

use super::*;

#[test]
fn tls_is_required_checked_and_mutual() {
    let database = &*MARIADB.get();
    let (scratch, home) = (Scratch::new(), database.home.root().display());
    scratch.certificate("stranger", 10);
    scratch.write("in/a.log", numbered(0..10));
    create(database, "secured");
    database.sql(&format!(
        "CREATE USER sure IDENTIFIED BY '{PASSWORD}' REQUIRE X509; GRANT INSERT ON test.* TO sure"
    ));
    let start = |host: &str, settings: &str| {
        let secured =
            sink(database, "secured", settings).replace("user=app", "user=sure").replace("127.0.0.1", host);
        scratch.agent("a", &flow(TAIL, MEMORY, &secured.replace("type=oceanbase", "type=MySQL")))
    };
    let trusting = format!("ssl=true;truststore={home}/server.crt");
    start("localhost", "ssl=true;truststore=stranger.crt")
        .expect_log("the server's TLS certificate is not trusted: self-signed");
    start("127.0.0.1", &trusting)
        .expect_log("the server's TLS certificate is not trusted: IP address mismatch");
    start("localhost", &trusting).expect_log("Access denied");
    let _agent =
        start("localhost", &format!("{trusting};keystore={home}/server.pem;keystore-password=testpass"));
    expect_rows(database, "SELECT message FROM secured ORDER BY id", &numbered(0..10));
}

#[test]
fn the_common_name_counts_only_without_a_dns_name() {
    let (mut database, scratch) = (with_user(Database::mariadb()), Scratch::new());
    scratch.write("in/a.log", numbered(0..10));
    create(&database, "named");
    let trusting = format!("ssl=true;truststore={}", database.home.path("server.crt").display());
    let secured = sink(&database, "named", &trusting).replace("127.0.0.1", "localhost");

    database.write_certificate("localhost", "elsewhere.test");
    database.restart();
    scratch
        .agent("a", &flow(TAIL, MEMORY, &secured))
        .expect_log("the server's TLS certificate is not trusted: hostname mismatch");

    database.write_certificate("localhost", "");
    database.restart();
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, &secured));
    expect_rows(&database, "SELECT message FROM named ORDER BY id", &numbered(0..10));
}
