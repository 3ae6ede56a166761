//! Finds out which of a command's processes have reported.

use std::path::Path;
use std::{fs, io};

use crate::export::gathering::{Member, Receipt};
use crate::tool::show;

/// So many missing processes are named, and the rest are counted.
const MOST_NAMED: usize = 10;

/// Dropping it removes the receipt and the roll.
pub struct RollCall {
    pub receipt: Receipt,
}

impl RollCall {
    /// Fails if there is no temporary folder that a list of outputs can name.
    pub fn new() -> io::Result<Self> {
        let prefix = Receipt::prefix();
        let unused = tempfile::Builder::new().prefix(&prefix).rand_bytes(16).tempfile()?;
        let receipt = Receipt(unused.path().to_owned());
        if receipt.0.to_str().is_none_or(|path| path.contains(',')) {
            return Err(io::Error::other(
                "the temporary folder's name has a comma, or is not UTF-8",
            ));
        }
        // A process that has changed its user can still reach its own entry, but list no others.
        make_folder(&receipt.roll(), 0o711).map(|()| Self { receipt })
    }

    pub fn has_any_report(&self) -> bool {
        self.receipt.0.exists()
    }

    /// Those whose final report has not come, by pid.
    pub fn missing(&self) -> Vec<Member> {
        let entries = fs::read_dir(self.receipt.roll()).into_iter().flatten().flatten();
        let read = |entry: fs::DirEntry| serde_json::from_slice(&fs::read(entry.path()).ok()?).ok();
        let mut missing: Vec<Member> = entries.filter_map(read).collect();
        missing.sort_by_key(|member| member.pid);
        missing
    }
}

impl Drop for RollCall {
    fn drop(&mut self) {
        // The roll goes first, since a process that finds it gone writes no more receipts.
        let _ = fs::remove_dir_all(self.receipt.roll());
        let _ = fs::remove_file(&self.receipt.0).or_else(|_| fs::remove_dir_all(&self.receipt.0));
    }
}

/// As "server (pid 12), worker (pid 13)". `None` if there are none.
pub fn names<'a>(members: impl IntoIterator<Item = &'a Member>) -> Option<String> {
    let mut members = members.into_iter();
    let name = |it: &Member| format!("{} (pid {})", it.program, it.pid);
    let named = Vec::from_iter(members.by_ref().take(MOST_NAMED).map(name)).join(", ");
    match members.count() {
        0 => Some(named).filter(|it| !it.is_empty()),
        more => Some(format!("{named} and {}", show::counted(more as u64, "other"))),
    }
}

#[cfg_attr(not(unix), expect(unused_variables, unused_mut))]
pub fn make_folder(path: &Path, unix_mode: u32) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, unix_mode);
    builder.create(path)
}
