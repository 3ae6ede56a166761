//! Whether the process has used up its cgroup's quota of CPU time.

use std::fs::read_to_string;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The files are found again after this many looks, since a process can be moved.
const LOOKS_PER_SEARCH: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct Throttling {
    files: Vec<PathBuf>,
    looks: u32,
    /// The tick of the last look, and how many periods had been throttled by then.
    last: Option<(u64, u64)>,
}

impl Throttling {
    /// The ticks since the last look, if the process was throttled in them.
    pub(super) fn since_last_look(&mut self, now: u64) -> Option<Range<u64>> {
        if cfg!(target_os = "linux") && self.looks.is_multiple_of(LOOKS_PER_SEARCH) {
            let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
            let files = Vec::from_iter(stat_files(&groups).filter(|file| file.exists()));
            if files != self.files {
                (self.files, self.last) = (files, None);
            }
        }
        self.looks = self.looks.wrapping_add(1);
        let stats = self.files.iter().filter_map(|file| read_to_string(file).ok());
        let count = stats.filter_map(|stat| throttled_periods(&stat)).fold(0, u64::wrapping_add);
        let (since, before) = self.last.replace((now, count))?;
        (count > before).then_some(since..now)
    }
}

/// Those of the process's group and of each above it, in either version of cgroups. In a container
/// only some of them exist.
fn stat_files(groups: &str) -> impl Iterator<Item = PathBuf> {
    let groups = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let has_cpu = controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
        has_cpu.then(|| (Path::new("/sys/fs/cgroup").join(controllers), Path::new(group)))
    });
    groups.flat_map(|(root, group)| group.ancestors().map(move |it| root.join(it).join("cpu.stat")))
}

fn throttled_periods(stat: &str) -> Option<u64> {
    stat.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse().ok())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_are_read_up_to_the_root() {
        let files = |groups| Vec::from_iter(stat_files(groups));
        let under = |names: &[&str]| {
            let file = |name: &&str| Path::new("/sys/fs/cgroup").join(name).join("cpu.stat");
            Vec::from_iter(names.iter().map(file))
        };
        assert_eq!(files("0::/pod/app\n"), under(&["pod/app", "pod", ""]));
        assert_eq!(
            files("3:cpuset:/a\n2:cpu,cpuacct:/b\n"),
            under(&["cpu,cpuacct/b", "cpu,cpuacct"])
        );
    }

    #[test]
    fn only_a_rise_since_the_last_look_counts() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut throttling = Throttling { files: vec![file.path().into()], looks: 1, last: None };
        let found = [(10, 7), (20, 7), (30, 9)].map(|(now, count)| {
            std::fs::write(&file, format!("nr_periods 50\nnr_throttled {count}\n")).unwrap();
            throttling.since_last_look(now)
        });
        assert_eq!(found, [None, None, Some(20..30)]);
    }
}
