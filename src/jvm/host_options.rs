//! The options that the agent adds to the user's, so that it learns what becomes of the JVM.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use super::{log_settings, output};

const MAIN_CLASS: &str = "flumen.host.Main";
/// It also covers an error that a plug-in catches. Java 8 has it from update 92 on.
pub const EXIT_ON_OUT_OF_MEMORY: &str = "ExitOnOutOfMemoryError";

/// Ends the command. `directory` is the JVM's own. Blocks.
pub fn add(command: &mut Command, directory: &Path, can_exit_on_out_of_memory: bool) -> io::Result<()> {
    let inherited =
        ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"].map(|name| std::env::var(name).unwrap_or_default());
    let mut chosen = Vec::from_iter(inherited.join(" ").split_whitespace().map(String::from));
    chosen.extend(command.get_args().map(|option| option.to_string_lossy().into_owned()));
    let has = |part: &str| chosen.iter().any(|option| option.starts_with('-') && option.contains(part));

    if can_exit_on_out_of_memory && !has(EXIT_ON_OUT_OF_MEMORY) {
        command.arg(format!("-XX:+{EXIT_ON_OUT_OF_MEMORY}"));
    }
    // The report of a crash holds the environment, the options and pieces of memory.
    if !has("-XX:ErrorFile=") {
        command.arg(with_path("-XX:ErrorFile=", &directory.join("crash.log")));
    }
    if !has("-Dfile.encoding=") && locale_suits_utf8(|name| std::env::var(name).ok()) {
        command.arg("-Dfile.encoding=UTF-8");
    }
    let files = log_settings::write(&chosen, output::last_level_name(), directory)?;
    command.arg(with_path("-Dlog4j.configuration=file:", &files.log4j_1));
    for name in ["-Dlog4j.configurationFile=", "-Dlog4j2.configurationFile="] {
        command.arg(with_path(name, &files.log4j_2));
    }
    command.arg(MAIN_CLASS).arg(output::last_level().to_string());
    Ok(())
}

fn with_path(option: &str, path: &Path) -> OsString {
    OsString::from_iter([option.as_ref(), path.as_os_str()])
}

/// With no locale, or one that is not installed, Java before 18 falls back on ASCII and turns all else into `?`.
fn locale_suits_utf8(variable: impl Fn(&str) -> Option<String>) -> bool {
    let locale =
        ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().filter_map(variable).find(|value| !value.is_empty());
    let locale = locale.unwrap_or_default().to_ascii_lowercase();
    matches!(locale.as_str(), "" | "c" | "posix") || locale.replace('-', "").contains("utf8")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_locale_with_another_charset_keeps_java_from_utf8() {
        for (all, lang, suits) in [
            ("", "", true),
            ("C", "zh_CN.GBK", true),
            ("", "zh_CN.utf8", true),
            ("", "zh_CN.GBK", false),
            ("de_DE", "C.UTF-8", false),
        ] {
            let variable = |name: &str| Some(if name == "LANG" { lang } else { all }.to_owned());
            assert_eq!(super::locale_suits_utf8(variable), suits, "{all} {lang}");
        }
    }
}
