//! Another process, which takes every core now and then.

use std::error::Error;
use std::io;
use std::process::{Child, Command, Stdio};
use std::thread;

use crate::plan::{Cause, Plan};
use crate::service::compute;

pub const COMMAND: &str = "compete";

pub fn start(seed: u64) -> io::Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([COMMAND, &seed.to_string()]).stdin(Stdio::piped()).spawn()
}

/// `wait` closes its input.
pub fn stop(mut rivals: Child) -> io::Result<()> {
    rivals.wait().map(drop)
}

/// Goes on until its input ends, so that it never outlives the service.
pub fn compete(seed: u64) -> Result<(), Box<dyn Error>> {
    let Plan { period, delay, .. } = Plan::new(Cause::Rivals, seed);
    let threads = thread::available_parallelism()?.get() * (8 + seed as usize % 9);
    for _ in 0..threads {
        thread::spawn(move || {
            loop {
                thread::sleep(period);
                compute(2 * delay);
            }
        });
    }
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
