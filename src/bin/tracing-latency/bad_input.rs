use std::fmt::Display;
use std::path::Path;

/// Why a command could not do its job, in one line.
pub struct BadInput(pub String);

impl BadInput {
    pub const STATUS: u8 = 2;

    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }

    pub fn no_span(names: &[String]) -> Self {
        let names = names.join("\" or \"");
        Self(format!("no span is named \"{names}\"; to match part of a name, use '*part*'"))
    }
}
