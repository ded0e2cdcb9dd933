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

/// Whether the GPU shares under 12 GB with the system, so that a second process should not use it:
/// each one that does takes about half a gigabyte more.
pub fn is_small_jetson() -> bool {
    is_jetson(Path::new("/"))
        && kilobyte_field("/proc/meminfo", "MemTotal:").is_some_and(|total| total < 12 << 30)
}

/// Whether the system under `root` is NVIDIA's for a Jetson.
pub fn is_jetson(root: &Path) -> bool {
    root.join("etc/nv_tegra_release").exists()
}

/// What to do when memory is short. A Jetson's GPU can use neither swap nor the page cache's memory.
pub fn remedy(root: &Path) -> &'static str {
    if is_jetson(root) {
        "if memory is short, run `sudo sysctl vm.drop_caches=3`, end the desktop with \
         `sudo systemctl isolate multi-user.target`, or convert to a smaller level such as Q3_K_M"
    } else {
        "if memory is short, close other programs, or convert to a smaller level"
    }
}

/// Asks the kernel to forget a file's cached pages. It is only advice, so it cannot fail.
pub(crate) fn leave_page_cache(file: &fs::File) {
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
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
