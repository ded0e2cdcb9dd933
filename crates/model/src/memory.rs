//! How much memory is free, and how much a process has used.

use std::{fs, path::Path};

/// Bytes that can be had without swapping, within any container's limit.
pub fn available() -> Option<u64> {
    available_under(Path::new("/"))
}

/// The same, with `/proc` and `/sys` under `root`.
pub fn available_under(root: &Path) -> Option<u64> {
    let machine = kilobyte_field(root.join("proc/meminfo"), "MemAvailable:")?;
    Some(container_limit(root).map_or(machine, |limit| limit.min(machine)))
}

/// The most that a process has held at once, in bytes, mapped files included.
pub fn peak_resident(pid: u32) -> Option<u64> {
    kilobyte_field(format!("/proc/{pid}/status"), "VmHWM:")
}

fn kilobyte_field(path: impl AsRef<Path>, label: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(value.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

fn container_limit(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let limit = |group: &Path| {
        let file = root.join("sys/fs/cgroup").join(group).join("memory.max");
        fs::read_to_string(file).ok()?.trim().parse().ok()
    };
    Path::new(own).ancestors().filter_map(limit).min()
}
