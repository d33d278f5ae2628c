//! Which Flume is found, and how its JVM is started.

use std::os::unix::fs::symlink;

use super::*;

/// What the script in the place of `java` noted.
fn started(scratch: &Scratch) -> String {
    wait_until("java is started", || scratch.path("started").exists());
    scratch.read("started")
}

#[test]
fn flume_is_where_it_is_named_or_else_around_the_link_or_the_configuration() {
    let scratch = with_flume();
    write_jar(&scratch, "flume/plugins.d/acme/lib/acme.jar", &[STAMP]);
    scratch.write("a.conf", intercepted_by(STAMP));
    assert_has(&check(&scratch, ""), &["class-not-found", "neither --flume-home nor FLUME_HOME is set"]);
    assert_has(&check(&scratch, "-c in"), &[&format!("no lib/flume*.jar in {}", scratch.root().display())]);
    for options in ["--flume-home flume", "-c flume/conf", "-c flume"] {
        assert_eq!(check(&scratch, options), "");
    }
    let with_home =
        |home, options| findings_of(isolated(&scratch, FLUMEN).env("FLUME_HOME", home), options).concat();
    assert_eq!(with_home("flume", ""), "");
    assert_eq!(with_home("in", "--flume-home flume"), "");
    assert_has(&with_home("in", "-c flume/conf"), &["FLUME_HOME is in, which has no lib/flume*.jar"]);

    // The script is run in between, and must not lose the link's name.
    scratch.write("etc/flume-env.sh", "");
    for directory in ["flume/bin", "bin"] {
        std::fs::create_dir(scratch.path(directory)).unwrap();
    }
    let link = scratch.path("flume/bin/flume-ng");
    symlink(FLUMEN, &link).unwrap();
    assert_eq!(findings_of(&mut isolated(&scratch, &link), ""), [""; 0]);
    assert_has(&findings_of(&mut isolated(&scratch, &link), "--load -c etc").concat(), &["class-failed"]);
    symlink("../flume/bin/flume-ng", scratch.path("bin/flume-ng")).unwrap();
    assert_eq!(check(&scratch, ""), "");
}

#[test]
fn the_jvm_gets_the_class_path_and_the_options_in_the_order_of_flume_ng() {
    let scratch = with_flume();
    write_jar(&scratch, "more/b/libext/acme.jar", &[STAMP]);
    for directory in ["more/b/lib", "more/b/native", "more/a/lib", "more/.old/lib", "flume/plugins.d/c/lib"] {
        std::fs::create_dir_all(scratch.path(directory)).unwrap();
    }
    for (name, variable) in [("hadoop", "HADOOP_CLASSPATH"), ("hbase", "HBASE_CLASSPATH")] {
        let lines = format!(
            "echo a notice\ncase $1:${variable} in classpath:*) echo '{name}/etc:{name}/*';; \
             *flume/lib*) echo java.library.path={name}/native;; esac"
        );
        write_script(&scratch, &format!("{name}/bin/{name}"), &lines);
    }
    scratch.write(
        "conf/flume-env.sh",
        "FLUME_HOME=flume HADOOP_HOME=hadoop HBASE_HOME=hbase HIVE_HOME=hive JAVA_HOME=jdk\n\
         FLUME_CLASSPATH=${FLUME_CLASSPATH}site.jar FLUME_JAVA_LIBRARY_PATH=so\n\
         JAVA_OPTS='-Xmx2g -Dlog4j.debug=true -verbose:gc'",
    );
    let mut command = isolated(&scratch, FLUMEN);
    command.env_remove("JAVA_HOME").env("FLUME_CLASSPATH", "inherited:").env("FLUME_JAVA_OPTS", "-Dsecond");
    let options =
        "-c conf -C early.jar -C late.jar --plugins-path absent:more -javaagent:a.jar=key=1 -Dlast=1";
    let agent = scratch.agent_through(command, "a", &intercepted_by(STAMP), options);
    let native = "so:more/b/native:hadoop/native:hbase/native";
    assert_has(
        &started(&scratch),
        &[
            &format!("{native} -XX:+UseSerialGC -Xms32m -Xmx2g -Dlog4j.debug=true -verbose:gc -Dsecond "),
            " -javaagent:a.jar=key=1 -Dlast=1 -cp conf:flume/lib/*:late.jar:site.jar:more/a/lib/*:more/b/lib/*:\
             more/b/libext/*:hadoop/etc:hadoop/*:hbase/etc:hbase/*:hbase/conf:hive/lib/*:",
            &format!(" -Djava.library.path={native} "),
        ],
    );
    agent.expect_log("flumen attach");
    let log = agent.log();
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("has no effect")));
    assert_eq!(warnings, ["warning: `early.jar` has no effect, since only the last -C counts"]);
}

#[test]
fn only_hadoop_has_the_class_and_it_is_asked_once_but_never_by_a_check() {
    let scratch = with_flume();
    write_jar(&scratch, "share/acme.jar", &[STAMP]);
    write_script(&scratch, "bin/hadoop", "[ $1 = classpath ] && echo once >>asked; echo 'share/*'");
    scratch.write("a.conf", intercepted_by(STAMP));
    assert_has(
        &check(&scratch, "--flume-home flume"),
        &["class-not-found", "does not run", "bin/hadoop classpath`"],
    );
    assert!(!scratch.path("asked").exists());

    let options = "--flume-home flume --no-reload-conf";
    let _agent = scratch.agent_through(isolated(&scratch, FLUMEN), "a", &intercepted_by(STAMP), options);
    assert_has(&started(&scratch), &["-Xms32m -Xmx512m", ":share/*:"]);
    scratch.write("a.conf", intercepted_by("com.acme.Other$Builder"));
    let said = wait_for(|| match scratch.run("ctl --state-dir a.state reload") {
        (_, said) if said.contains("com.acme.Other") => Ok(said),
        (_, said) => Err(said),
    });
    assert_has(&said, &["bin/hadoop classpath` prints"]);
    assert_eq!(scratch.read("asked"), "once\n");
}

#[test]
fn a_trial_runs_the_script_only_for_java_and_leaves_the_agents_ports_alone() {
    let scratch = with_flume();
    write_jar(&scratch, "acme.jar", &[STAMP]);
    let options = "-Dcom.sun.management.jmxremote.port=1 -Xloggc:gc.log -Dsite=1";
    scratch.write(
        "flume/conf/flume-env.sh",
        format!("touch ran; FLUME_CLASSPATH=acme.jar JAVA_OPTS='{options}'"),
    );
    let try_out = |configuration| {
        scratch.write("a.conf", configuration);
        scratch.write("sample", "line\n");
        let mut command = isolated(&scratch, FLUMEN);
        command.args("try -c flume/conf -f a.conf sample".split(' '));
        Process::spawn("try", command)
    };
    assert!(try_out(flow(TAIL, MEMORY, ROLL)).wait().success());
    scratch.write("a.conf", intercepted_by(STAMP));
    assert_has(&check(&scratch, "-c flume/conf"), &["class-not-found", "flume-env.sh may change that"]);
    assert!(!scratch.path("ran").exists() && !scratch.path("started").exists());

    let failure = check(&scratch, "--load -c flume/conf");
    assert_has(&failure, &["10 class-failed `a1.sources.r1.interceptors.i.type`", "jdk/bin/java"]);
    assert_has(&started(&scratch), &["-Xmx512m -Dsite=1 -cp "]);
    std::fs::remove_file(scratch.path("started")).unwrap();
    let _trying = try_out(intercepted_by(STAMP));
    assert_has(&started(&scratch), &["-Xmx512m -Dsite=1 -cp ", ":acme.jar:"]);
}

#[test]
fn exec_sink_runs_the_script_for_a_class() {
    let scratch = with_flume();
    write_jar(&scratch, "acme.jar", &["com.acme.Sink"]);
    scratch.write("flume/conf/flume-env.sh", "FLUME_CLASSPATH=acme.jar JAVA_OPTS=-Xss1m");
    scratch.write("content", "line");
    let mut command = isolated(&scratch, FLUMEN);
    command.args("exec-sink -c flume/conf --sink-type com.acme.Sink content".split(' '));
    let _run = Process::spawn("exec-sink", command);
    assert_has(&started(&scratch), &["-Xss1m -cp ", ":acme.jar:"]);
}
