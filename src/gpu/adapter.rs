//! Finding adapters and choosing among them.

use std::fmt;
use std::sync::{Mutex, OnceLock};

use super::options::{GpuOptions, setting, variable};
use super::{Limits, fork, guard, policy};
use crate::sync::{Guard, lock};
use crate::{Error, Result};

/// The graphics API through which an adapter is driven, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Vulkan, on Linux and Windows.
    Vulkan,
    /// Metal, on macOS.
    Metal,
    /// Direct3D 12, on Windows.
    Dx12,
}

/// What sort of device an adapter is, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AdapterKind {
    /// A card with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A virtual GPU, or one that the driver does not describe.
    Other,
    /// A driver that runs kernels on the CPU.
    Software,
}

/// A description of one adapter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// The name that the driver gives it.
    pub name: String,
    /// The API through which it is driven.
    pub backend: Backend,
    /// What sort of device it is.
    pub kind: AdapterKind,
    /// The driver's name and version.
    pub driver: String,
    /// What turns WGSL into the driver's code.
    pub shader_compiler: String,
    /// The limits that a device on this adapter works within.
    pub limits: Limits,
    /// The optional features that it offers, by wgpu's names.
    pub features: Vec<String>,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vulkan => "Vulkan",
            Self::Metal => "Metal",
            Self::Dx12 => "DX12",
        })
    }
}

impl fmt::Display for AdapterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Other => "other",
            Self::Software => "software",
        })
    }
}

impl fmt::Display for AdapterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {})", self.name, self.backend, self.kind)
    }
}

impl AdapterInfo {
    /// Returns `None` for a backend with no bounds checks.
    pub(super) fn describe(
        info: &wgpu::AdapterInfo,
        limits: &wgpu::Limits,
        features: wgpu::Features,
    ) -> Option<Self> {
        let (backend, shader_compiler) = match info.backend {
            wgpu::Backend::Vulkan => (Backend::Vulkan, "naga 31 to SPIR-V"),
            wgpu::Backend::Metal => (Backend::Metal, "naga 31 to MSL"),
            // wgpu does not say which compiler it loaded, but offers these only with DXC.
            wgpu::Backend::Dx12
                if features.intersects(wgpu::Features::SUBGROUP | wgpu::Features::SHADER_F16) =>
            {
                (Backend::Dx12, "naga 31 to HLSL, then DXC")
            }
            wgpu::Backend::Dx12 => (Backend::Dx12, "naga 31 to HLSL, then probably FXC"),
            _ => return None,
        };
        let kind = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
            wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
            wgpu::DeviceType::Cpu => AdapterKind::Software,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => AdapterKind::Other,
        };
        let adapter = Self {
            name: info.name.clone(),
            backend,
            kind,
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            shader_compiler: shader_compiler.to_owned(),
            limits: Limits::of_device(limits),
            features: features.iter_names().map(|(name, _)| name.to_owned()).collect(),
        };
        Some(Self { limits: policy::limits_of(&adapter), ..adapter })
    }

    #[cfg(test)]
    pub(super) fn named(name: &str, backend: Backend, kind: AdapterKind) -> Self {
        Self {
            name: name.into(),
            backend,
            kind,
            driver: String::new(),
            shader_compiler: String::new(),
            limits: Limits::webgpu(),
            features: Vec::new(),
        }
    }
}

/// Some drivers crash when two threads create instances, devices or pipelines at once.
pub(super) fn creation_lock() -> Guard<'static, ()> {
    static CREATION: Mutex<()> = Mutex::new(());
    lock(&CREATION)
}

/// Every adapter, best first.
pub(super) fn enumerate() -> Result<Vec<(AdapterInfo, wgpu::Adapter)>> {
    static INSTANCE: OnceLock<wgpu::Instance> = OnceLock::new();
    guard::ensure_callable()?;
    fork::watch();
    let backends = wgpu::Backends::VULKAN | wgpu::Backends::METAL | wgpu::Backends::DX12;
    let _creating = creation_lock();
    let adapters = guard::catch_panic(|| {
        let instance = INSTANCE.get_or_init(|| {
            let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
            descriptor.backends = backends;
            descriptor.flags = wgpu::InstanceFlags::empty().with_env();
            wgpu::Instance::new(descriptor)
        });
        pollster::block_on(instance.enumerate_adapters(backends))
    });
    let mut found: Vec<_> = (adapters.unwrap_or_default().into_iter())
        .filter_map(|a| Some((AdapterInfo::describe(&a.get_info(), &a.limits(), a.features())?, a)))
        .collect();
    found.sort_by_key(|(info, _)| preference(info));
    Ok(found)
}

fn preference(info: &AdapterInfo) -> (AdapterKind, Backend) {
    (info.kind, info.backend)
}

/// The best adapter that the options and the environment allow.
pub(super) fn choose(options: &GpuOptions) -> Result<(AdapterInfo, wgpu::Adapter)> {
    let filter = AdapterFilter::of(options)?;
    let mut found = enumerate()?;
    let infos: Vec<_> = found.iter().map(|(info, _)| info).collect();
    let index = filter.pick(&infos)?;
    Ok(found.swap_remove(index))
}

/// What the user asked of the adapter.
#[derive(Default)]
struct AdapterFilter {
    backends: Option<Vec<Backend>>,
    name: Option<String>,
    index: Option<usize>,
}

impl AdapterFilter {
    fn of(options: &GpuOptions) -> Result<Self> {
        let backends = options.backend.map(|backend| vec![backend]);
        let name = options.adapter_name.clone();
        if options.adapter_index.is_some() {
            return Ok(Self { backends, name, index: options.adapter_index });
        }
        let expected = "vulkan, metal or dx12 (GL has no bounds checks, so it is not offered)";
        Ok(Self {
            backends: setting(backends, "WGPU_BACKEND", expected, parse_backends)?,
            name: name.or_else(|| variable("WGPU_ADAPTER_NAME")),
            index: None,
        })
    }

    fn pick(&self, found: &[&AdapterInfo]) -> Result<usize> {
        if found.is_empty() {
            return Err(Error::NoAdapter { message: format!("no GPU adapter found; {INSTALL}") });
        }
        let name = self.name.as_deref().unwrap_or_default().to_lowercase();
        let matches = |&index: &usize| {
            let info = found[index];
            self.backends.as_ref().is_none_or(|backends| backends.contains(&info.backend))
                && info.name.to_lowercase().contains(&name)
                && self.index.is_none_or(|wanted| wanted == index)
        };
        (0..found.len()).find(matches).ok_or_else(|| {
            let asked = [
                self.backends.as_ref().map(|list| format!("backend {list:?} (WGPU_BACKEND)")),
                self.name.as_ref().map(|name| format!("name {name:?} (WGPU_ADAPTER_NAME)")),
                self.index.map(|index| format!("index {index}")),
            ];
            let asked = asked.into_iter().flatten().collect::<Vec<_>>().join(" and ");
            let found = found.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
            Error::NoAdapter { message: format!("no adapter has {asked}; choose one of: {found}") }
        })
    }
}

const INSTALL: &str = if cfg!(target_os = "windows") {
    "install your card's driver from its maker, with Vulkan or Direct3D 12"
} else if cfg!(target_os = "macos") {
    "Metal is part of macOS, so install system updates, or give this virtual machine a GPU"
} else {
    "install your card's Vulkan driver, or a software one: `apt install mesa-vulkan-drivers \
     libvulkan1` on Debian and Ubuntu, `dnf install mesa-vulkan-drivers vulkan-loader` on Fedora"
};

/// Reads a list in wgpu's own syntax, keeping the backends that are offered here.
fn parse_backends(text: &str) -> Option<Vec<Backend>> {
    let backend = |word: &str| match word.trim().to_ascii_lowercase().as_str() {
        "vulkan" | "vk" => Some(Backend::Vulkan),
        "metal" | "mtl" => Some(Backend::Metal),
        "dx12" | "d3d12" => Some(Backend::Dx12),
        _ => None,
    };
    let backends: Vec<_> = text.split(',').filter_map(backend).collect();
    (!backends.is_empty()).then_some(backends)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discrete_card_on_vulkan_comes_first_unless_another_is_asked_for() {
        let mut found = [
            AdapterInfo::named("llvmpipe", Backend::Vulkan, AdapterKind::Software),
            AdapterInfo::named("Intel Iris", Backend::Vulkan, AdapterKind::Integrated),
            AdapterInfo::named("GeForce", Backend::Dx12, AdapterKind::Discrete),
            AdapterInfo::named("GeForce", Backend::Vulkan, AdapterKind::Discrete),
        ];
        found.sort_by_key(preference);
        let found: Vec<_> = found.iter().collect();
        let pick =
            |filter: AdapterFilter| filter.pick(&found).map(|index| found[index].to_string());

        assert_eq!(pick(AdapterFilter::default()).unwrap(), "GeForce (Vulkan, discrete)");
        let dx12 =
            AdapterFilter { backends: parse_backends("gl, DX12"), ..AdapterFilter::default() };
        assert_eq!(pick(dx12).unwrap(), "GeForce (DX12, discrete)");
        let iris = AdapterFilter { name: Some("IRIS".into()), ..AdapterFilter::default() };
        assert_eq!(pick(iris).unwrap(), "Intel Iris (Vulkan, integrated)");
        let absent =
            pick(AdapterFilter { name: Some("radeon".into()), ..AdapterFilter::default() });
        let message = absent.unwrap_err().to_string();
        assert!(message.contains("radeon") && message.contains("llvmpipe"), "{message}");
    }

    #[test]
    fn no_adapter_says_what_to_install() {
        assert!(AdapterFilter::default().pick(&[]).unwrap_err().to_string().contains("install"));
    }
}
