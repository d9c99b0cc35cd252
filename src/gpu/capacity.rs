//! How much memory a device has, and the default budget.

use super::AdapterKind;

const FALLBACK: u64 = 2 << 30;

/// The rest is for the driver, compiled kernels and the desktop. If the driver runs out before the
/// budget does, wgpu mostly loses the device.
const PERCENT_OF_ALLOWANCE: u64 = 85;

/// The memory that a device's buffers come from, in bytes.
#[derive(Clone, Copy, Debug)]
struct Heap {
    size: u64,
    /// What the system says that this process may use, if it says. It changes as other programs
    /// come and go.
    allowance: Option<u64>,
}

/// A device's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Capacity {
    pub budget: u64,
    /// What the planner counts on. Unlike a default budget, it is the same in every run.
    pub planned: u64,
}

impl Capacity {
    pub fn of(device: &wgpu::Device, kind: AdapterKind, budget: Option<u64>) -> Self {
        budget.map_or_else(|| Self::default_for(kind, heap(device, kind), host_memory()), Self::all)
    }

    fn all(bytes: u64) -> Self {
        Self { budget: bytes, planned: bytes }
    }

    fn default_for(kind: AdapterKind, heap: Option<Heap>, host: u64) -> Self {
        let shares_host =
            matches!(kind, AdapterKind::Software | AdapterKind::Integrated) && host > 0;
        match heap.filter(|heap| heap.size > 0 && kind != AdapterKind::Software) {
            Some(Heap { size, allowance }) => {
                let planned = if shares_host { size.min(host) } else { size };
                let allowed = allowance.filter(|&bytes| bytes > 0).unwrap_or(size).min(planned);
                Self { budget: allowed / 100 * PERCENT_OF_ALLOWANCE, planned }
            }
            None => Self::all(if shares_host { host / 2 } else { FALLBACK }),
        }
    }
}

fn host_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    // In a container, the process is killed at the container's limit.
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.total_memory().min(container)
}

/// wgpu's portable API does not report a device's memory, so this asks the native handle.
#[cfg_attr(target_vendor = "apple", allow(unused_variables))]
fn heap(device: &wgpu::Device, kind: AdapterKind) -> Option<Heap> {
    match device.adapter_info().backend {
        #[cfg(not(target_vendor = "apple"))]
        wgpu::Backend::Vulkan => vulkan_heap(device, kind),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12_heap(device, kind),
        #[cfg(target_vendor = "apple")]
        wgpu::Backend::Metal => metal_heap(device),
        _ => None,
    }
}

/// A card's largest heap; its smaller ones are windows onto that for the host. All the heaps of an
/// integrated GPU are the host's memory, and the one that it calls its own may be a mere 512 MiB.
#[cfg(not(target_vendor = "apple"))]
#[allow(unsafe_code)]
fn vulkan_heap(device: &wgpu::Device, kind: AdapterKind) -> Option<Heap> {
    use ash::vk;
    let mut budgets = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    // SAFETY: the handle is only read, and `device` keeps it alive. The second query is made only
    // with the extension and the version of Vulkan that it needs.
    let memory = unsafe {
        let native = device.as_hal::<wgpu::hal::api::Vulkan>()?;
        let (instance, physical) = (native.shared_instance(), native.raw_physical_device());
        let version = instance.raw_instance().get_physical_device_properties(physical).api_version;
        if native.enabled_device_extensions().contains(&ash::ext::memory_budget::NAME)
            && version.min(instance.instance_api_version()) >= vk::API_VERSION_1_1
        {
            let mut query = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budgets);
            instance.raw_instance().get_physical_device_memory_properties2(physical, &mut query);
        }
        instance.raw_instance().get_physical_device_memory_properties(physical)
    };
    let is_shared = kind == AdapterKind::Integrated;
    let heaps = (memory.memory_heaps_as_slice().iter().zip(budgets.heap_budget))
        .filter(|(heap, _)| is_shared || heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
        .map(|(heap, budget)| (heap.size, budget));
    let (size, budget) =
        if is_shared { heaps.reduce(|a, b| (a.0 + b.0, a.1 + b.1)) } else { heaps.max() }?;
    Some(Heap { size, allowance: (budget > 0).then_some(budget) })
}

#[cfg(windows)]
#[allow(unsafe_code)]
fn dx12_heap(device: &wgpu::Device, kind: AdapterKind) -> Option<Heap> {
    use windows::Win32::Graphics::Dxgi::{
        CreateDXGIFactory1, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, DXGI_QUERY_VIDEO_MEMORY_INFO,
        IDXGIAdapter3, IDXGIFactory4,
    };
    let mut now = DXGI_QUERY_VIDEO_MEMORY_INFO::default();
    // SAFETY: the handle is only read, and `device` keeps it alive. `now` outlives the call that
    // fills it, and the interfaces count their own references.
    let (description, answer) = unsafe {
        let id = device.as_hal::<wgpu::hal::api::Dx12>()?.raw_device().GetAdapterLuid();
        let factory: IDXGIFactory4 = CreateDXGIFactory1().ok()?;
        let adapter: IDXGIAdapter3 = factory.EnumAdapterByLuid(id).ok()?;
        let answer = adapter.QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &mut now);
        (adapter.GetDesc1().ok()?, answer)
    };
    let shared = if kind == AdapterKind::Integrated { description.SharedSystemMemory } else { 0 };
    let size = description.DedicatedVideoMemory as u64 + shared as u64;
    Some(Heap { size, allowance: answer.is_ok().then_some(now.Budget) })
}

/// What Metal can keep on the device without paging, which is the same in every run.
#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
fn metal_heap(device: &wgpu::Device) -> Option<Heap> {
    use objc2_metal::MTLDevice;
    // SAFETY: the handle is only read, and `device` keeps it alive.
    let native = unsafe { device.as_hal::<wgpu::hal::api::Metal>() }?;
    Some(Heap { size: native.raw_device().recommendedMaxWorkingSetSize(), allowance: None })
}

#[cfg(test)]
mod tests {
    use AdapterKind::{Discrete, Integrated, Other, Software};

    use super::*;
    use crate::Gpu;

    const GB: u64 = 1_000_000_000;

    #[test]
    fn the_default_budget_is_85_percent_of_what_the_process_may_use() {
        let heap = |size, allowance| Some(Heap { size, allowance });
        for (kind, heap, host, budget, planned) in [
            (Discrete, heap(8 * GB, Some(6 * GB)), 4 * GB, 5_100_000_000, 8 * GB),
            (Other, heap(8 * GB, None), 32 * GB, 6_800_000_000, 8 * GB),
            (Discrete, heap(8 * GB, Some(0)), 32 * GB, 6_800_000_000, 8 * GB),
            (Discrete, heap(8 * GB, Some(u64::MAX)), 32 * GB, 6_800_000_000, 8 * GB),
            (Integrated, heap(12 * GB, Some(10 * GB)), 16 * GB, 8_500_000_000, 12 * GB),
            // In a container that is smaller than the heap.
            (Integrated, heap(12 * GB, Some(10 * GB)), 2 * GB, 1_700_000_000, 2 * GB),
            (Integrated, None, 16 * GB, 8 * GB, 8 * GB),
            (Software, heap(2 * GB, Some(GB)), 16 * GB, 8 * GB, 8 * GB),
            (Software, None, 0, 2 << 30, 2 << 30),
            (Discrete, heap(0, None), 16 * GB, 2 << 30, 2 << 30),
            (Discrete, None, 16 * GB, 2 << 30, 2 << 30),
        ] {
            let got = Capacity::default_for(kind, heap, host);
            assert_eq!(got, Capacity { budget, planned }, "{kind}, {heap:?}, {host}");
        }
    }

    #[test]
    fn plans_do_not_follow_what_other_programs_leave() {
        for kind in [Discrete, Integrated] {
            let [busy, idle] = [GB / 5, 4 * GB].map(|left| {
                let heap = Heap { size: 4 * GB, allowance: Some(left) };
                Capacity::default_for(kind, Some(heap), 16 * GB)
            });
            assert!(busy.budget < idle.budget && busy.planned == idle.planned);
        }
    }

    #[test]
    fn the_backend_tells_its_heap() {
        let gpu = Gpu::new().unwrap();
        let heap = heap(&gpu.0.device, Integrated).unwrap();
        assert!((128 << 20..1 << 42).contains(&heap.size), "{heap:?}");
        assert!(heap.allowance.is_none_or(|bytes| bytes > 1 << 20), "{heap:?}");
    }
}
