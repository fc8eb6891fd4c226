//! How much memory this process may have.

/// The least of the machine's memory, the limits of our cgroups, and our own resource limits.
#[cfg(target_os = "linux")]
pub(crate) fn usable_bytes() -> Option<u64> {
    use procfs::{Current, Meminfo};
    use rustix::process::{Resource, getrlimit};

    let own_limits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
    let machine = Meminfo::current().ok().map(|memory| memory.mem_total);
    own_limits.into_iter().chain([machine, cgroup_limit_bytes()]).flatten().min()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn usable_bytes() -> Option<u64> {
    None
}

/// A group's limit also holds for the groups below it. A container sees its own group as the root.
#[cfg(target_os = "linux")]
fn cgroup_limit_bytes() -> Option<u64> {
    use std::{fs, path::Path};

    let mut limits = Vec::new();
    for group in procfs::process::Process::myself().ok()?.cgroups().ok()? {
        let (mount, file) = match group.hierarchy {
            0 => ("/sys/fs/cgroup", "memory.max"),
            _ if group.controllers.iter().any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => continue,
        };
        for folder in Path::new(group.pathname.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(Path::new(mount).join(folder).join(file));
            limits.extend(text.ok().and_then(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}
