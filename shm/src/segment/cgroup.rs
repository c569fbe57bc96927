//! How much more memory this process's cgroup allows, in version 1 or 2 of the interface.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The names of the memory controller's files in one version of the interface.
struct Interface {
    limit: &'static str,
    usage: &'static str,
    /// The keys of `memory.stat` whose memory the kernel reclaims before it kills a process.
    reclaimable: &'static [&'static str],
    swap_limit: &'static str,
    swap_usage: &'static str,
    /// Version 1 counts memory and swap together in its two swap files.
    swap_includes_memory: bool,
}

const V1: Interface = Interface {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    reclaimable: &["total_active_file", "total_inactive_file"],
    swap_limit: "memory.memsw.limit_in_bytes",
    swap_usage: "memory.memsw.usage_in_bytes",
    swap_includes_memory: true,
};

const V2: Interface = Interface {
    limit: "memory.max",
    usage: "memory.current",
    reclaimable: &["active_file", "inactive_file", "slab_reclaimable"],
    swap_limit: "memory.swap.max",
    swap_usage: "memory.swap.current",
    swap_includes_memory: false,
};

/// Returns the bytes that the process can still allocate under the limits of its cgroup and of the
/// ancestors that it can see. Returns `None` if it finds no limit.
///
/// `process` is the process's directory in `/proc`.
pub(super) fn available_memory(process: &Path, free_swap: u64) -> Option<u64> {
    let cgroups = fs::read_to_string(process.join("cgroup")).ok()?;
    let mounts = fs::read(process.join("mountinfo")).ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let available = |line: &str| {
        let (_hierarchy, rest) = line.split_once(':')?;
        let (controllers, cgroup) = rest.split_once(':')?;
        let (interface, file_system) = match controllers {
            "" => (&V2, "cgroup2"),
            _ if lists_memory(controllers) => (&V1, "cgroup"),
            _ => return None,
        };
        let (mount_point, directory) =
            mounts.lines().find_map(|mount| locate(mount, file_system, cgroup))?;
        directory
            .ancestors()
            .take_while(|ancestor| ancestor.starts_with(mount_point))
            .filter_map(|ancestor| interface.available_in(ancestor, free_swap))
            .min()
    };
    cgroups.lines().filter_map(available).min()
}

fn lists_memory(controllers: &str) -> bool {
    controllers.split(',').any(|controller| controller == "memory")
}

/// If this line of `mountinfo` mounts `cgroup`, returns the mount point and the cgroup's directory.
fn locate<'a>(mount: &'a str, file_system: &str, cgroup: &str) -> Option<(&'a str, PathBuf)> {
    let (place, source) = mount.split_once(" - ")?;
    let mut source = source.split(' ');
    if source.next()? != file_system || (file_system == "cgroup" && !lists_memory(source.nth(1)?)) {
        return None;
    }
    let mut place = place.split(' ').skip(3);
    let root = place.next()?;
    let mount_point = place.next()?;
    let relative = Path::new(cgroup).strip_prefix(root).ok()?;
    Some((mount_point, Path::new(mount_point).join(relative)))
}

impl Interface {
    fn available_in(&self, directory: &Path, free_swap: u64) -> Option<u64> {
        let read = |name| fs::read_to_string(directory.join(name)).ok();
        // No limit is written as "max", which fails to parse.
        let number = |name| read(name)?.trim().parse::<u64>().ok();
        let limit = number(self.limit)?;
        let reclaimable: u64 = read("memory.stat")?
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(key, _)| self.reclaimable.contains(key))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum();
        let memory = limit.saturating_sub(number(self.usage)?.saturating_sub(reclaimable));
        let allowed = match (number(self.swap_limit), number(self.swap_usage)) {
            (Some(limit), Some(usage)) if self.swap_includes_memory => {
                limit.saturating_sub(usage.saturating_sub(reclaimable))
            }
            (Some(limit), Some(usage)) => memory.saturating_add(limit.saturating_sub(usage)),
            _ => u64::MAX,
        };
        Some(memory.saturating_add(free_swap).min(allowed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds a process's directory and a cgroup mount from `files`, in which `@` stands for the
    /// directory that holds them.
    fn available(files: &[(&str, &str)], free_swap: u64) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text.replace('@', root.path().to_str().unwrap())).unwrap();
        }
        available_memory(root.path(), free_swap)
    }

    #[test]
    fn the_tightest_ancestor_counts_and_its_page_cache_does_not() {
        let files = [
            ("cgroup", "0::/pod/app\n"),
            ("mountinfo", "30 24 0:26 / @/fs rw shared:4 - cgroup2 cgroup2 rw\n"),
            ("fs/pod/app/memory.max", "max\n"),
            ("fs/pod/memory.max", "1000\n"),
            ("fs/pod/memory.current", "900\n"),
            ("fs/pod/memory.stat", "anon 200\nshmem 100\nactive_file 400\ninactive_file 200\n"),
            ("fs/pod/memory.swap.max", "50\n"),
            ("fs/pod/memory.swap.current", "10\n"),
        ];
        assert_eq!(available(&files, 0), Some(700));
        assert_eq!(available(&files, 5000), Some(740));
        assert_eq!(available(&files[..3], 0), None);
    }

    #[test]
    fn version_1_is_found_where_a_container_mounts_only_its_own_cgroup() {
        let mounts = "1 0 0:1 /box @/cpu rw - cgroup cgroup rw,cpu\n\
                      2 0 0:2 /box @/memory rw - cgroup cgroup rw,memory\n";
        let files = [
            ("cgroup", "5:cpu:/box\n4:memory:/box\n0::/\n"),
            ("mountinfo", mounts),
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "600\n"),
            ("memory/memory.stat", "active_file 1\ntotal_active_file 100\n"),
            ("memory/memory.memsw.limit_in_bytes", "1200\n"),
            ("memory/memory.memsw.usage_in_bytes", "600\n"),
        ];
        assert_eq!(available(&files, 0), Some(500));
        assert_eq!(available(&files, 5000), Some(700));
    }
}
