//! Turns what goes wrong in a call to a NameNode into an `io::Error` of the right kind.

use std::io::{self, ErrorKind};

use hadoop_native::HadoopError;

/// A Java exception, with only the first line of its text.
#[derive(Debug, thiserror::Error)]
#[error("{text} ({class})")]
pub struct Exception {
    /// Without its package.
    pub class: String,
    pub text: String,
}

impl Exception {
    fn new(class: &str, text: &str) -> Self {
        Self { class: class.rsplit(['.', '$']).next().unwrap_or_default().into(), text: first_line(text) }
    }

    pub fn behind(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// Whether this NameNode did nothing, and it or another may serve the call in a moment.
    pub fn is_passing(&self) -> bool {
        ["StandbyException", "RetriableException", "ObserverRetryOnActiveException"].contains(&&*self.class)
    }

    fn kind(&self) -> ErrorKind {
        match &*self.class {
            // A file in a directory's place must not read as a name that is taken, for which callers try the next.
            "FileAlreadyExistsException" if self.text.contains("is not a directory") => {
                ErrorKind::NotADirectory
            }
            "FileAlreadyExistsException" | "AlreadyBeingCreatedException" => ErrorKind::AlreadyExists,
            "FileNotFoundException" => ErrorKind::NotFound,
            "AccessControlException" => ErrorKind::PermissionDenied,
            "ParentNotDirectoryException" => ErrorKind::NotADirectory,
            "InvalidPathException" | "IllegalArgumentException" => ErrorKind::InvalidInput,
            "RpcNoSuchMethodException" => ErrorKind::Unsupported,
            class if class.ends_with("QuotaExceededException") => ErrorKind::QuotaExceeded,
            _ => ErrorKind::Other,
        }
    }
}

pub fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().trim().to_owned()
}

pub fn from_library(error: HadoopError) -> io::Error {
    match error {
        HadoopError::IOError(error) => match error.kind() {
            ErrorKind::ConnectionAborted | ErrorKind::UnexpectedEof | ErrorKind::NotConnected => {
                io::Error::new(ErrorKind::ConnectionAborted, "the NameNode closed the connection")
            }
            _ => error,
        },
        HadoopError::RPCError(class, text) => {
            let exception = Exception::new(&class, &text);
            io::Error::new(exception.kind(), exception)
        }
        HadoopError::FatalRPCError(_, text) if text.contains("SIMPLE authentication is not enabled") => {
            io::Error::other("it requires Kerberos; set hdfs.kerberosPrincipal and hdfs.kerberosKeytab")
        }
        // It is about the connection, so its kind must not blame a path.
        HadoopError::FatalRPCError(class, text) => io::Error::other(Exception::new(&class, &text)),
        HadoopError::GSSAPIError(_, _, text) => io::Error::other(format!("Kerberos: {}", first_line(&text))),
        HadoopError::NoSASLMechanism => io::Error::other(
            "Kerberos: there is no ticket; check that the KDC answers, and knows the principal by the key in the keytab",
        ),
        other => io::Error::other(first_line(&other.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_the_place_of_a_directory_is_not_a_name_that_is_taken() {
        let class = "org.apache.hadoop.fs.FileAlreadyExistsException";
        let kind = |text: &str| from_library(HadoopError::RPCError(class.into(), text.into())).kind();
        assert_eq!(kind("Parent path is not a directory: /logs/web 2024"), ErrorKind::NotADirectory);
        assert_eq!(kind("Path is not a directory: /logs/web"), ErrorKind::NotADirectory);
        assert_eq!(kind("/logs/web.1 for client 127.0.0.1 already exists"), ErrorKind::AlreadyExists);
    }
}
