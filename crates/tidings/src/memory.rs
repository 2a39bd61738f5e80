//! How much memory this process uses, and how much it may.

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};
use tidings_core::room::Memory;

/// Reads the limit anew each time, since it can be changed while the server runs.
pub fn measure() -> Option<Memory> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    let process = system.process(pid)?;
    let limit_bytes =
        process.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    (limit_bytes > 0).then(|| Memory { used_bytes: process.memory(), limit_bytes })
}
