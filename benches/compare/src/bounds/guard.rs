//! Runs a measuring process, and stops it before it can harm the machine.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use super::study::Answer;
use crate::os;

const MAX_GIB: f64 = 8.0;
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub fn run(command: &mut Command) -> Result<Answer, String> {
    // Whatever it writes is removed with this folder, however it ends.
    let folder = tempfile::tempdir().unwrap();
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.path().join(name));
    command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
    let mut child = command.current_dir(&folder).spawn().unwrap();
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait().unwrap() {
            break status;
        }
        let kib = os::proc_figure(child.id(), "status", "VmRSS:").unwrap_or(0.0);
        let (gib, elapsed) = (kib / 1024.0 / 1024.0, start.elapsed());
        if gib > MAX_GIB || elapsed > TIME_LIMIT {
            child.kill().unwrap();
            child.wait().unwrap();
            return Err(format!("stopped at {gib:.1} GiB, after {} s", elapsed.as_secs()));
        }
        std::thread::sleep(Duration::from_millis(100));
    };
    if !status.success() {
        // The tables of its intervals may come before the reason.
        let text = fs::read_to_string(stderr).unwrap();
        let lines: Vec<_> = text.lines().collect();
        return Err(format!("{status}\n{}", lines[lines.len().saturating_sub(6)..].join("\n")));
    }
    Ok(Answer(serde_json::from_slice(&fs::read(stdout).unwrap()).unwrap()))
}
