//! Runs a test's body in a child process, whose loader finds the driver that the test asks for.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::{env, thread};

const IN_CHILD: &str = "GPU_TEST_CHILD";
const STARTED: &str = "the child has started";

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    StandIn,
    /// The stand-in as CUDA 12.4.
    Old,
    /// The stand-in as the toolkit's stub, which fails every call.
    Stub,
    /// Whatever this machine has, if anything.
    Installed,
}

impl Driver {
    fn directory(self) -> Option<&'static PathBuf> {
        static BUILT: [OnceLock<PathBuf>; 3] = [const { OnceLock::new() }; 3];
        let variant = ["STAND_IN", "OLD_DRIVER", "STUB"].get(self as usize)?;
        Some(BUILT[self as usize].get_or_init(|| {
            let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(variant);
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/standin/build");
            let mut build = Command::new("sh");
            let status = build.arg(script).arg(&directory).arg(format!("-D{variant}")).status();
            assert!(status.unwrap().success(), "the stand-in driver did not compile");
            directory
        }))
    }
}

/// In the parent, the child's stderr, once it has exited with 0. In the child, `None`.
pub fn run(driver: Driver, variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    if env::var_os(IN_CHILD).is_some() {
        println!("{STARTED}");
        body();
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(IN_CHILD, "1");
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("TRACING_LATENCY") {
            child.env_remove(name);
        }
    }
    if let Some(directory) = driver.directory() {
        let rest = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let path = [directory.clone()].into_iter().chain(env::split_paths(&rest));
        child.env("LD_LIBRARY_PATH", env::join_paths(path).unwrap());
    }
    let output = child.envs(variables.iter().copied()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
    assert!(stdout.contains(STARTED), "the child did not find its test:\n{stdout}");
    print!("{stdout}");
    Some(stderr.into_owned())
}

/// Runs `body` on the stand-in. It must use no handle that is dead, and print at most one notice.
pub fn on_stand_in(body: impl FnOnce()) {
    let stderr = run(Driver::StandIn, &[], || {
        body();
        assert_eq!(super::standin::handles().misuses, 0);
    });
    stderr.inspect(|stderr| assert!(stderr.lines().count() <= 1, "{stderr}"));
}
