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
fn card_memory(device: &wgpu::Device) -> Option<u64> {
    match device.adapter_info().backend {
        #[cfg(not(target_vendor = "apple"))]
        wgpu::Backend::Vulkan => vulkan_memory(device),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12_memory(device),
        #[cfg(target_vendor = "apple")]
        wgpu::Backend::Metal => metal_memory(device),
        _ => None,
    }
}

/// The largest heap on the card. Smaller ones are windows onto it for the host.
#[cfg(not(target_vendor = "apple"))]
#[allow(unsafe_code)]
fn vulkan_memory(device: &wgpu::Device) -> Option<u64> {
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

#[cfg(windows)]
#[allow(unsafe_code)]
fn dx12_memory(device: &wgpu::Device) -> Option<u64> {
    use windows::Win32::Graphics::Dxgi::{CreateDXGIFactory1, IDXGIAdapter1, IDXGIFactory4};
    // SAFETY: the handle is only read, and `device` keeps it alive. The other calls take no
    // pointer from here, and return interfaces that count their own references.
    let description = unsafe {
        let id = device.as_hal::<wgpu::hal::api::Dx12>()?.raw_device().GetAdapterLuid();
        let factory: IDXGIFactory4 = CreateDXGIFactory1().ok()?;
        factory.EnumAdapterByLuid::<IDXGIAdapter1>(id).ok()?.GetDesc1().ok()?
    };
    Some(description.DedicatedVideoMemory as u64)
}

/// What Metal can keep on the card without paging.
#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
fn metal_memory(device: &wgpu::Device) -> Option<u64> {
    use objc2_metal::MTLDevice;
    // SAFETY: the handle is only read, and `device` keeps it alive.
    let native = unsafe { device.as_hal::<wgpu::hal::api::Metal>() }?;
    Some(native.raw_device().recommendedMaxWorkingSetSize())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Gpu;

    #[test]
    fn the_default_budget_follows_the_kind_of_device() {
        let gpu = Gpu::new().unwrap();
        let (device, info) = (&gpu.0.device, gpu.adapter());
        let card = card_memory(device).expect("every backend tells");
        if info.kind == AdapterKind::Software && info.backend == crate::Backend::Vulkan {
            // A software driver's heap is a fixed few GiB, or the host's memory.
            let mut host = sysinfo::System::new();
            host.refresh_memory();
            assert!((1 << 30..=host.total_memory().max(8 << 30)).contains(&card), "{card}");
        }
        let own = if card > 0 { card } else { FALLBACK };
        assert_eq!(default_budget(device, AdapterKind::Discrete), own);
        assert_eq!(default_budget(device, AdapterKind::Integrated), host_memory() / 2);
    }
}
