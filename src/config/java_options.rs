//! What the command line and `flume-env.sh` say about the JVM, should a component need one.

use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JavaOptions {
    pub purpose: Purpose,
    /// The name by which this program was called, which may be a link in Flume's `bin`.
    pub called_as: PathBuf,
    pub conf_directory: Option<PathBuf>,
    pub flume_home: Option<PathBuf>,
    /// Directories in the place of `plugins.d`, separated by colons.
    pub plugins_path: Option<String>,
    /// Every `-C`. As in Flume, the JVM gets only the last.
    pub class_paths: Vec<String>,
    /// The script's `FLUME_CLASSPATH`.
    pub script_class_path: String,
    /// The script's `FLUME_JAVA_LIBRARY_PATH`.
    pub script_library_path: String,
    /// Whole and in order, with every `-D`. Their values may be secrets.
    pub jvm_options: Vec<String>,
}

/// Why a configuration is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// No program may be started.
    #[default]
    Check,
    /// Classes are loaded for a moment, perhaps beside a running agent with the same options.
    Trial,
    Run,
}
