//! The parts of a `flume-ng` command line that only a JVM or Commons CLI would understand.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::environment_file;
use super::logging::print_error;
use crate::config::{Findings, JavaOptions, Purpose, SystemProperties, conceal_if_secret};
use crate::secrets;

const AGENT_OPTIONS: [&str; 3] = ["-javaagent", "-agentlib", "-agentpath"];

/// Properties that begin like this are meant for Flume or its JVM.
const JAVAS_PROPERTIES: [&str; 4] = ["flume.", "log4j", "org.apache.flume.", "com.sun.management."];
/// Those of them that have an effect without a JVM, besides those under `flume.ssl.`.
const KNOWN_PROPERTIES: [&str; 6] = [
    "flume.root.logger",
    "flume.log.dir",
    "flume.log.file",
    "flume.monitoring.type",
    "flume.monitoring.port",
    "flume.monitoring.bind",
];

#[derive(clap::Args)]
pub struct FlumeOptions {
    /// Flume's directory with flume-env.sh and Hadoop's XML files. It need not exist.
    #[arg(short = 'c', long, global = true, value_name = "DIR", hide_short_help = true)]
    conf: Option<String>,
    /// The Flume installation on which Java components run [default: $FLUME_HOME, or the one around flume-ng or --conf]
    #[arg(long, global = true, value_name = "DIR", hide_short_help = true)]
    flume_home: Option<PathBuf>,
    /// Directories of plug-ins in the place of plugins.d, separated by colons.
    #[arg(long, global = true, value_name = "DIRS", hide_short_help = true)]
    plugins_path: Vec<String>,
    /// More jars and directories for Java components, separated by colons.
    #[arg(short = 'C', long, global = true, value_name = "PATH", hide_short_help = true)]
    classpath: Vec<String>,
}

pub struct JavaArguments {
    /// With every `-D`, in the order in which a JVM would get them.
    jvm_options: Vec<String>,
    /// So many of them come from the environment.
    inherited: usize,
    /// Everything else, with `-name` spelt `--name`.
    pub rest: Vec<OsString>,
}

impl JavaArguments {
    /// `java_options` are those of `flume-env.sh`, which the arguments override.
    pub fn split(
        java_options: &str,
        arguments: impl Iterator<Item = OsString>,
        command: &clap::Command,
    ) -> Self {
        let options =
            command.get_arguments().chain(command.get_subcommands().flat_map(clap::Command::get_arguments));
        let long_names: Vec<&str> = options
            .flat_map(|option| {
                option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default())
            })
            .collect();
        let mut jvm_options: Vec<_> = java_options.split_whitespace().map(String::from).collect();
        let inherited = jvm_options.len();
        let mut rest = Vec::new();
        for argument in arguments {
            let text = argument.to_str().unwrap_or_default();
            let name = text.strip_prefix('-').and_then(|option| option.split('=').next());
            if ["-D", "-X"].iter().chain(&AGENT_OPTIONS).any(|prefix| text.starts_with(prefix)) {
                jvm_options.push(text.to_owned());
            } else if name.is_some_and(|name| long_names.contains(&name)) {
                rest.push(format!("-{text}").into());
            } else {
                rest.push(argument);
            }
        }
        Self { jvm_options, inherited, rest }
    }

    /// For the commands that `flume-ng` does not have, and that run no component.
    pub fn forget_inherited(&mut self) {
        self.jvm_options.drain(..std::mem::take(&mut self.inherited));
    }

    pub fn into_system(self, mut flume: FlumeOptions, purpose: Purpose) -> SystemProperties {
        for option in &self.jvm_options {
            conceal_secrets(option);
        }
        let mut system =
            SystemProperties::new(self.jvm_options.iter().filter_map(|option| option.strip_prefix("-D")));
        if let Some(script) = flume.conf.as_deref().map(Path::new).and_then(environment_file::unrun_script) {
            system.set_unrun_script(script.display().to_string());
        }
        let directories = entries(&flume.classpath).filter(|entry| Path::new(entry).is_dir());
        let directories: Vec<_> = flume.conf.as_deref().into_iter().chain(directories).collect();
        system.set_default("java.class.path", directories.join(":"));
        system.java = Arc::new(JavaOptions {
            purpose,
            called_as: self.rest.first().map(PathBuf::from).unwrap_or_default(),
            conf_directory: flume.conf.map(PathBuf::from),
            flume_home: flume.flume_home,
            plugins_path: flume.plugins_path.pop(),
            class_paths: flume.classpath,
            script_class_path: environment_file::class_path(),
            script_library_path: environment_file::library_path(),
            jvm_options: self.jvm_options,
        });
        system
    }
}

fn entries(class_paths: &[String]) -> impl Iterator<Item = &str> {
    class_paths.iter().flat_map(|list| list.split(':')).filter(|entry| !entry.is_empty())
}

/// A JVM that cannot start repeats the option at fault, and a class may log any property.
fn conceal_secrets(option: &str) {
    let Some((name, value)) = option.split_once('=') else { return };
    if let Some(property) = name.strip_prefix("-D") {
        conceal_if_secret(property, value);
    } else if AGENT_OPTIONS.iter().any(|prefix| name.starts_with(prefix)) {
        // An agent's own options can hold a key under any name.
        secrets::remember(value);
        for (name, value) in value.split(',').filter_map(|item| item.split_once('=')) {
            conceal_if_secret(name, value);
        }
    }
}

/// Warns of the options that the configuration, which gave these findings, has no use for.
pub fn warn_of_idle(findings: &Findings, system: &SystemProperties) {
    let java = &system.java;
    let is_jar = |entry: &&str| !Path::new(entry).is_dir();
    if findings.needs_java() {
        let overridden = java.class_paths.split_last().map_or(&[][..], |(_, earlier)| earlier);
        for jar in entries(overridden).filter(is_jar) {
            print_error(format_args!("warning: `{jar}` has no effect, since only the last -C counts"));
        }
        return;
    }
    let options = java.jvm_options.iter().filter(|option| !option.starts_with("-D"));
    let names = options.filter_map(|option| option.split('=').next());
    for name in names.chain(entries(&java.class_paths).filter(is_jar)) {
        print_error(format_args!("warning: `{name}` has no effect, since there is no JVM"));
    }
    let is_idle = |key: &&str| {
        JAVAS_PROPERTIES.iter().any(|prefix| key.starts_with(prefix))
            && !key.starts_with("flume.ssl.")
            && !KNOWN_PROPERTIES.contains(key)
    };
    if java.purpose == Purpose::Run {
        for key in system.keys().filter(is_idle) {
            print_error(format_args!("warning: -D{key} has no effect"));
        }
    }
}
