//! What Linux has counted of the recorder's own threads.

/// The CPU time of the recorder's threads in nanoseconds, and how often they were given a CPU.
pub fn our_threads() -> [u64; 2] {
    let mut totals = [0; 2];
    for thread in std::fs::read_dir("/proc/self/task").expect("this needs Linux").flatten() {
        let read = |file| std::fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        if read("comm").contains("latency") {
            let stat = read("schedstat");
            let figures = Vec::from_iter(stat.split_whitespace().flat_map(str::parse::<u64>));
            totals = [totals[0] + figures[0], totals[1] + figures[2]];
        }
    }
    totals
}
