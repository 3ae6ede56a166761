//! A new file that may hold values of `FIELDS` can be read by its owner alone.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::child::{Program, program_under};

tests! {
    from_the_library,
    a_file_that_was_there_keeps_its_permissions,
    #[cfg(feature = "cli")]
    from_the_tool,
    #[cfg(feature = "cli")]
    a_star_from_the_tool_says_what_it_reads_and_closes_the_file_that_we_made,
}

const UMASK: [&str; 4] = ["sh", "-c", "umask 022 && exec \"$@\"", "sh"];

fn program(steps: &str) -> Program {
    program_under(&UMASK, steps)
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn from_the_library() {
    let files = ["a.json", "a.txt", "a.md", "a.trace", "a.csv", "a.prom", "a.folded", "a.hlog"];
    for (fields, private) in [("", 0), ("password", 4)] {
        let program = program("init secret").set("FIELDS", fields).set("OUTPUT", files.join(","));
        let paths = files.map(|file| program.path(file));
        let _ended = program.run();
        for (at, path) in paths.iter().enumerate() {
            assert_eq!(mode(path), if at < private { 0o600 } else { 0o644 }, "{path:?}");
            assert!(at < private || !std::fs::read_to_string(path).unwrap().contains("hunter2"));
        }
    }
}

fn a_file_that_was_there_keeps_its_permissions() {
    let program = program("init secret flush").set("FIELDS", "*").set("OUTPUT", "a.json");
    let path = program.path("a.json");
    std::fs::write(&path, "").unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    let _ended = program.run();
    assert_eq!(mode(&path), 0o640);
}

#[cfg(feature = "cli")]
fn from_the_tool() {
    for (fields, right) in [("", 0o644), ("*", 0o600)] {
        let tool = [&UMASK[..], &[crate::tool::TOOL]].concat();
        let run = ["run", "--fields", fields, "-o", "a.json", "--"];
        let run = if fields.is_empty() { [&run[..1], &run[3..]].concat() } else { run.into() };
        let program = program_under(&[&tool[..], &run].concat(), "init secret");
        let folder = program.path("");
        let _ended = program.run();
        assert_eq!(mode(&folder.join("a.json")), right);
        for (command, file) in
            [("report", "b.html"), ("merge", "b.json"), ("why", "b.txt"), ("trace", "b.trace")]
        {
            let mut line = std::process::Command::new(tool[0]);
            line.args(&tool[1..]).args([command, "a.json", "-o", file]).current_dir(&folder);
            crate::tool::try_tool(&mut line).unwrap();
            assert_eq!(mode(&folder.join(file)), right, "{command}");
        }
    }
}

#[cfg(feature = "cli")]
fn a_star_from_the_tool_says_what_it_reads_and_closes_the_file_that_we_made() {
    let program = program("init flush say:ready wait secret").set("OUTPUT", "a.json");
    let path = program.path("a.json");
    let running = program.start().expect("ready");
    assert_eq!(mode(&path), 0o644);
    let set = ["set", "--pid", &running.pid().to_string(), "--fields", "*"];
    let said = std::process::Command::new(crate::tool::TOOL).args(set).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("other fields must be named"));
    let _ended = running.resume().end();
    assert!(std::fs::read_to_string(&path).unwrap().contains("hunter2"));
    assert_eq!(mode(&path), 0o600);
}
