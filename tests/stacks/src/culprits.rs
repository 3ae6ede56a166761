//! Functions with no span that compute or block. Each does something after its last call, so that
//! the compiler leaves it a frame.

use std::fs::File;
use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub const SLOW: Duration = Duration::from_millis(50);

/// `kind` keeps the compiler from making one function of those that use this.
#[inline(always)]
pub fn spin(time: Duration, kind: u64) {
    let began = Instant::now();
    while began.elapsed() < time {
        (0..20_000).for_each(|step| _ = black_box(step ^ kind));
    }
}

/// Every request runs this.
#[inline(never)]
pub fn innocent_check() {
    spin(Duration::from_micros(200), 1);
}

#[inline(never)]
pub fn rank_products() {
    spin(SLOW, 2);
}

#[inline(never)]
pub fn with_an_inlined_callee() {
    inlined_callee();
}

#[inline(always)]
fn inlined_callee() {
    spin(SLOW, 3);
}

#[inline(never)]
pub fn back_off() {
    std::thread::sleep(SLOW);
    black_box(());
}

#[inline(never)]
pub fn read_reply() {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    std::thread::spawn(move || (std::thread::sleep(SLOW), writer.write_all(b"x")));
    reader.read_exact(&mut [0]).unwrap();
}

#[inline(never)]
pub fn count_visit(visits: &Mutex<u64>) {
    *visits.lock().unwrap() += 1;
}

/// Another thread holds the file's lock for a while.
#[inline(never)]
pub fn lock_journal(path: &std::path::Path) {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open.
    let lock = |file: &File| assert_eq!(unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) }, 0);
    let [theirs, ours] = [(); 2].map(|()| File::open(path).unwrap());
    lock(&theirs);
    std::thread::spawn(move || (std::thread::sleep(SLOW), drop(theirs)));
    lock(&ours);
}

#[inline(never)]
pub fn touch_fresh_memory() {
    const BYTES: usize = 8 << 20;
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let began = Instant::now();
    while began.elapsed() < SLOW {
        // SAFETY: the mapping is ours, and only its bytes are written to.
        unsafe {
            let memory = libc::mmap(std::ptr::null_mut(), BYTES, access, kind, -1, 0);
            libc::madvise(memory, BYTES, libc::MADV_NOHUGEPAGE);
            (0..BYTES).step_by(4096).for_each(|at| memory.cast::<u8>().add(at).write_volatile(1));
            libc::munmap(memory, BYTES);
        }
    }
}

pub type Cache = std::collections::BTreeMap<u64, Vec<String>>;

pub fn large_cache() -> Cache {
    let keys = (0..80_000u64).map(|key| key.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    keys.map(|key| (key, vec!["value".to_owned(); 3])).collect()
}

#[inline(never)]
pub fn clear_cache(cache: Option<Cache>) {
    drop(cache);
    black_box(());
}
