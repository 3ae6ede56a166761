use std::fmt;

/// Why an operation failed. Its text names the cause.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that it does not accept.
    #[non_exhaustive]
    Setting {
        /// The environment variable that stands for the setting.
        variable: &'static str,
        /// What is wrong, and the valid forms.
        problem: String,
    },
    /// The global recorder exists already.
    AlreadyInstalled,
    /// Some outputs were not written. Each entry is an output and the reason.
    Outputs(Vec<(String, String)>),
    /// The input is not a snapshot that this version can read.
    Snapshot(String),
    /// The snapshot to subtract is not an earlier state of the other one.
    NotEarlier,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { variable, problem } => write!(f, "{variable}: {problem}"),
            Self::AlreadyInstalled => f.write_str(
                "the global recorder exists already: call install() before any other use",
            ),
            Self::Outputs(failures) => {
                let failures: Vec<_> =
                    failures.iter().map(|(output, why)| format!("{output}: {why}")).collect();
                write!(f, "could not write {}", failures.join("; "))
            }
            Self::Snapshot(cause) => f.write_str(cause),
            Self::NotEarlier => {
                f.write_str("the snapshot to subtract holds samples that the later one lacks")
            }
        }
    }
}

impl std::error::Error for Error {}
