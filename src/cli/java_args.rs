//! The parts of a `flume-ng` command line that only a JVM or Commons CLI would understand.

use std::ffi::OsString;

use crate::config::SystemProperties;

pub struct JavaArguments {
    pub system: SystemProperties,
    pub jvm_options: Vec<String>,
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
        let mut defines = Vec::new();
        let mut jvm_options = Vec::new();
        let mut rest = Vec::new();
        for option in java_options.split_whitespace() {
            match option.strip_prefix("-D") {
                Some(define) => defines.push(define.to_owned()),
                None => jvm_options.push(option.split('=').next().unwrap_or(option).to_owned()),
            }
        }
        for argument in arguments {
            let text = argument.to_str().unwrap_or_default();
            let name = text.strip_prefix('-').and_then(|option| option.split('=').next());
            if let Some(define) = text.strip_prefix("-D") {
                defines.push(define.to_owned());
            } else if ["-X", "-javaagent", "-agentlib", "-agentpath"]
                .iter()
                .any(|prefix| text.starts_with(prefix))
            {
                // An agent's own options come after `=`, and can hold a key.
                jvm_options.push(text.split('=').next().unwrap_or(text).to_owned());
            } else if name.is_some_and(|name| long_names.contains(&name)) {
                rest.push(format!("-{text}").into());
            } else {
                rest.push(argument);
            }
        }
        Self { system: SystemProperties::new(defines.iter().map(String::as_str)), jvm_options, rest }
    }
}
