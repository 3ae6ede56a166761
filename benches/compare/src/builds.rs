//! The two builds of this program: against the crate as it is now, and against its last release.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The last release. Nothing should cost more than it did there.
pub const RELEASE: &str = "e693eac";
const RELEASE_PACKAGE: &str = "compare-release";
const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Build {
    /// The program that is running.
    Ours,
    /// The one that [`build_release`] makes.
    Release,
}

impl Build {
    /// That program, with none of the caller's settings for us or for a peer.
    pub fn command(self) -> Command {
        let this = env::current_exe().unwrap();
        let mut command = Command::new(match self {
            Self::Ours => this,
            Self::Release => this.with_file_name("examples/compare"),
        });
        command.env_clear();
        command
    }
}

/// Builds this program's source against the release, and puts the result in `examples/`.
///
/// Both builds share one target directory, so the peers are compiled once, and the release only
/// the first time.
pub fn build_release() -> Result<(), String> {
    let target = env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let tree = target.join(format!("tracing-latency-{RELEASE}"));
    if !tree.exists() {
        extract_release(&tree)?;
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--example", "compare"]);
    cargo.arg("--manifest-path").arg(write_package(&tree)).arg("--target-dir").arg(target);
    if cfg!(feature = "otlp") {
        cargo.args(["--features", "otlp"]);
    }
    // `cargo run` sets these. Some build scripts watch them, and would run again at each switch
    // between the two builds.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    // hotpath's build script watches this one, which is missing when cargo did not start us.
    if let Some(toolchain) = option_env!("RUSTUP_TOOLCHAIN") {
        cargo.env("RUSTUP_TOOLCHAIN", toolchain);
    }
    run(&mut cargo)
}

fn extract_release(tree: &Path) -> Result<(), String> {
    // Renamed at the end, so that an interrupted run leaves nothing that looks complete.
    let unfinished = tempfile::tempdir_in(tree.parent().unwrap()).unwrap();
    let archive = tempfile::NamedTempFile::new().unwrap();
    let mut git = Command::new("git");
    git.current_dir(Path::new(PACKAGE).join("../.."));
    run(git.args(["archive", RELEASE, "--output"]).arg(archive.path()))?;
    run(Command::new("tar").arg("-xf").arg(archive.path()).arg("-C").arg(unfinished.path()))?;
    fs::rename(unfinished.keep(), tree).map_err(|error| error.to_string())
}

/// Makes a package that has our source and our versions of other crates, and gives its manifest.
/// It lies as deep in `tree` as ours does in the repository, so `../..` is the release.
///
/// The crate's name and its files' paths are the same as ours. They are part of each span's
/// metadata, and with longer ones the same code took 15% longer on 1,000 names. To keep that name
/// and not overwrite this program, the source is built as an example.
fn write_package(tree: &Path) -> PathBuf {
    let package = tree.join("benches").join(RELEASE_PACKAGE);
    fs::create_dir_all(&package).unwrap();
    let (source, link) = (Path::new(PACKAGE).join("src"), package.join("src"));
    if !fs::read_link(&link).is_ok_and(|old| old == source) {
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(source, link).unwrap();
    }
    let renamed = |file| {
        let text = fs::read_to_string(Path::new(PACKAGE).join(file)).unwrap();
        text.replace("name = \"compare\"", &format!("name = {RELEASE_PACKAGE:?}"))
    };
    let manifest = renamed("Cargo.toml").replace("[package]", "[package]\nautobins = false")
        + "\n[[example]]\nname = \"compare\"\npath = \"src/main.rs\"\n";
    write_if_changed(&package.join("Cargo.toml"), &manifest);
    // Cargo adds to the lock file whatever only the release needs. That work is kept until our own
    // lock file changes.
    let lock = renamed("Cargo.lock");
    if write_if_changed(&package.join("Cargo.lock.ours"), &lock) {
        fs::write(package.join("Cargo.lock"), lock).unwrap();
    }
    package.join("Cargo.toml")
}

fn write_if_changed(path: &Path, text: &str) -> bool {
    let changed = !fs::read_to_string(path).is_ok_and(|old| old == text);
    if changed {
        fs::write(path, text).unwrap();
    }
    changed
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} ended with {status}")),
        Err(error) => Err(format!("{program}: {error}")),
    }
}
