//! The default memory budget.

use super::AdapterKind;

const FALLBACK: u64 = 2 << 30;

/// The card's own memory where its backend tells, half the host's where the device shares it,
/// and otherwise 2 GiB.
pub(super) fn default_budget(device: &wgpu::Device, kind: AdapterKind) -> u64 {
    let known = match kind {
        AdapterKind::Software | AdapterKind::Integrated => Some(host_memory() / 2),
        AdapterKind::Discrete | AdapterKind::Other => card_memory(device),
    };
    known.filter(|&bytes| bytes > 0).unwrap_or(FALLBACK)
}

fn host_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    // In a container, the process is killed at the container's limit.
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.total_memory().min(container)
}

/// wgpu's portable API does not report a card's memory, so this asks the native handle.
#[cfg(not(target_vendor = "apple"))]
#[allow(unsafe_code)]
pub(super) fn card_memory(device: &wgpu::Device) -> Option<u64> {
    // SAFETY: the handle is only read, and `device` keeps it alive.
    let heaps = unsafe {
        let native = device.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = native.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(native.raw_physical_device())
    };
    const DEVICE_LOCAL: u32 = 1;
    let local = heaps.memory_heaps_as_slice().iter();
    local.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}

#[cfg(target_vendor = "apple")]
pub(super) fn card_memory(_: &wgpu::Device) -> Option<u64> {
    None
}
