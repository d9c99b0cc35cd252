//! The CUDA driver: one card, its memory and our kernels. All work goes to the default stream.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use cudarc::driver::result as cu;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

/// A call that is ready to be repeated.
pub trait Work {
    /// Queues it, and does not wait.
    fn launch(&self) -> Result<()>;
    /// Waits for it, and gives its result in NCHW.
    fn result(&self) -> Result<Vec<f32>>;
}

/// What tells one card from another.
#[derive(Clone, Debug)]
pub struct Card {
    pub name: String,
    /// As in `0000:01:00.0`, if it is known.
    pub pci_address: Option<String>,
}

impl Card {
    /// Which of `cards` this is. A name decides only if there is no address and no twin.
    pub fn find_in(&self, cards: &[Card]) -> Result<usize> {
        let is_same = |card: &Card| match (&self.pci_address, &card.pci_address) {
            (Some(ours), Some(theirs)) => ours.eq_ignore_ascii_case(theirs),
            _ => self.name == card.name,
        };
        let same: Vec<_> = (0..cards.len()).filter(|&index| is_same(&cards[index])).collect();
        let names = cards.iter().map(|card| card.name.as_str()).collect::<Vec<_>>().join(", ");
        match same[..] {
            [index] => Ok(index),
            [] => bail!(
                "WGSL runs on {}, which is not one of CUDA's cards ({names}), and different \
                 devices are not compared; choose with WGPU_ADAPTER_NAME or CUDA_VISIBLE_DEVICES",
                self.name
            ),
            _ => bail!("CUDA's cards ({names}) cannot be told apart; try WGPU_BACKEND=vulkan"),
        }
    }
}

/// A card whose context is current on this thread. It stays open until the process ends.
pub struct Device {
    pub multiprocessors: usize,
    conv: sys::CUmodule,
    roi: sys::CUmodule,
}

impl Device {
    /// CUDA's cards, by ordinal.
    pub fn cards() -> Result<Vec<Card>> {
        // SAFETY: this loads NVIDIA's own library. Every other call would panic without it.
        ensure!(unsafe { sys::is_culib_present() }, "there is no NVIDIA driver");
        cu::init().context("the NVIDIA driver would not start")?;
        let describe = |ordinal| -> Result<Card> {
            let device = cu::device::get(ordinal)?;
            let [domain, bus, slot] = [
                Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
                Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
                Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
            ]
            // SAFETY: the driver has just given this device.
            .map(|attribute| unsafe { cu::device::get_attribute(device, attribute) }.ok());
            let address = || Some(format!("{:04x}:{:02x}:{:02x}.0", domain?, bus?, slot?));
            Ok(Card { name: cu::device::get_name(device)?, pci_address: address() })
        };
        (0..cu::device::get_count()?).map(describe).collect()
    }

    /// Opens the CUDA device that is `card`, and no other.
    pub fn open(card: &Card) -> Result<Self> {
        let ordinal = card.find_in(&Self::cards()?)?;
        let device = cu::device::get(ordinal.try_into()?)?;
        // SAFETY: the driver has just given this device, and its context is never released.
        let multiprocessors = unsafe {
            cu::ctx::set_current(cu::primary_ctx::retain(device)?)?;
            cu::device::get_attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
        };
        let load = |ptx: &str| {
            let ptx = CString::new(ptx)?;
            // SAFETY: the text ends with a zero.
            unsafe { cu::module::load_data(ptx.as_ptr().cast()) }
                .context("the driver refused the PTX, which needs CUDA 12.0 (driver 525) or later")
        };
        Ok(Self {
            multiprocessors: multiprocessors.try_into()?,
            conv: load(include_str!("../../../shaders/cuda/conv.ptx"))?,
            roi: load(include_str!("../../../shaders/cuda/roi.ptx"))?,
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        cu::ctx::synchronize().context("waiting for CUDA")
    }

    /// Memory full of NaNs, so that a value that is never written shows.
    pub fn allocate(&self, bytes: usize) -> Result<Rc<Buffer>> {
        // SAFETY: it is filled before anything reads it. The driver refuses an empty allocation.
        let address = unsafe { cu::malloc_sync(bytes.max(4)) }
            .with_context(|| format!("allocating {bytes} bytes"))?;
        let buffer = Buffer { address, bytes };
        buffer.fill(0xff)?;
        Ok(Rc::new(buffer))
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Rc<Buffer>> {
        let buffer = self.allocate(size_of_val(values))?;
        if !values.is_empty() {
            // SAFETY: the buffer has this size.
            unsafe { cu::memcpy_htod_sync(buffer.address, values) }.context("uploading")?;
        }
        Ok(buffer)
    }

    /// A launch of `kernel`, whose one argument is `params`.
    pub fn step(
        &self,
        kernel: &str,
        grid: [usize; 3],
        threads: u32,
        params: impl Pod,
    ) -> Result<Step> {
        let module = if kernel.starts_with("roi") { self.roi } else { self.conv };
        // SAFETY: modules are never unloaded.
        let function = unsafe { cu::module::get_function(module, CString::new(kernel)?) }
            .with_context(|| format!("finding {kernel}"))?;
        let grid = (grid[0].try_into()?, grid[1].try_into()?, grid[2].try_into()?);
        let params = bytemuck::pod_collect_to_vec(bytemuck::bytes_of(&params));
        Ok(Step { function, grid, threads, params })
    }
}

pub struct Buffer {
    pub address: u64,
    pub bytes: usize,
}

impl Buffer {
    pub fn pointer(&self) -> *mut c_void {
        self.address as *mut c_void
    }

    fn fill(&self, byte: u8) -> Result<()> {
        if self.bytes > 0 {
            // SAFETY: the buffer has this size.
            unsafe { cu::memset_d8_async(self.address, byte, self.bytes, null_mut()) }?;
        }
        Ok(())
    }

    /// Waits for the queued work first.
    pub fn download<T: Pod>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.bytes / size_of::<T>()];
        if !values.is_empty() {
            // SAFETY: the buffer has at least this size.
            unsafe { cu::memcpy_dtoh_sync(&mut values, self.address) }.context("downloading")?;
        }
        Ok(values)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this owns the memory, and the driver waits for work that uses it. Only a broken
        // context fails here, and the next call reports that.
        let _ = unsafe { cu::free_sync(self.address) };
    }
}

pub struct Step {
    function: sys::CUfunction,
    grid: (u32, u32, u32),
    threads: u32,
    params: Vec<u64>,
}

/// Launches of our own kernels.
pub struct Kernels {
    pub steps: Vec<Step>,
    pub target: Rc<Buffer>,
    /// The kernels add to the target, so it is zeroed first.
    pub accumulates: bool,
    /// Keeps alive the other buffers whose addresses are in the steps.
    pub buffers: Vec<Rc<Buffer>>,
}

impl Work for Kernels {
    fn launch(&self) -> Result<()> {
        if self.accumulates {
            self.target.fill(0)?;
        }
        for Step { function, grid, threads, params } in &self.steps {
            if grid.0 == 0 || grid.1 == 0 || grid.2 == 0 {
                continue;
            }
            let arguments = &mut [params.as_ptr().cast_mut().cast()];
            // SAFETY: the planners check their buffers' sizes against the shapes in `params`, and
            // the tests run their plans on the CPU with a guard page after each buffer.
            unsafe {
                cu::launch_kernel(*function, *grid, (*threads, 1, 1), 0, null_mut(), arguments)
            }
            .context("launching a kernel")?;
        }
        Ok(())
    }

    fn result(&self) -> Result<Vec<f32>> {
        self.target.download()
    }
}

/// The elements of `shape`. The kernels index with 32 bits, and need some of them to spare.
pub fn element_count(shape: [usize; 4]) -> Result<usize> {
    let fits = |count: &usize| *count < 1 << 29;
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    (count.filter(|count| fits(count) && shape.iter().all(fits)))
        .with_context(|| format!("{shape:?} is too large for the CUDA kernels"))
}

/// Fails unless `buffer` holds the f32s of `shape`.
pub fn expect_shape(buffer: &Buffer, shape: [usize; 4]) -> Result<()> {
    ensure!(buffer.bytes == 4 * element_count(shape)?, "{} bytes are not {shape:?}", buffer.bytes);
    Ok(())
}
