//! Plans the launches of shaders/cuda/roi.cu.

use std::rc::Rc;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::driver::{Buffer, Device, Kernels, element_count, expect_shape};

/// `MOST_BINS` in the kernels.
const MOST_BINS: usize = 64;
const THREADS: u32 = 256;
/// The numbers of channels for a block that are worth timing.
pub const CHANNELS_PER_BLOCK: [usize; 3] = [5, 32, 128];

/// `Roi` in the kernels.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    source: u64,
    rois: u64,
    target: u64,
    argmax: u64,
    scale: f64,
    pad_ratio: f64,
    map: [i32; 4],
    bins: [i32; 2],
    sampling_ratio: i32,
    aligned: i32,
    channels_per_block: i32,
    unused: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Max { pad_ratio: f64 },
    Average { pad_ratio: f64 },
    Align { sampling_ratio: Option<usize>, aligned: bool },
}

/// An ROI operator, with its input and boxes on the device.
pub struct Pooling<'a> {
    device: &'a Device,
    kernel: &'static str,
    params: Params,
    map: [usize; 4],
    output: [usize; 4],
    input: Rc<Buffer>,
    rois: Rc<Buffer>,
}

impl<'a> Pooling<'a> {
    pub fn new(
        device: &'a Device,
        kind: Kind,
        bins: [usize; 2],
        scale: f64,
        (map, input): ([usize; 4], &[f32]),
        rois: &[f32],
    ) -> Result<Self> {
        ensure!(
            bins.iter().all(|side| (1..=MOST_BINS).contains(side)),
            "{bins:?} bins are too many"
        );
        ensure!(map[2] > 0 && map[3] > 0, "the map {map:?} has no cells");
        let output = [rois.len() / 5, map[1], bins[0], bins[1]];
        let (input, rois) = (device.upload(input)?, device.upload(rois)?);
        expect_shape(&input, map)?;
        expect_shape(&rois, [output[0], 5, 1, 1])?;
        let (kernel, pad_ratio, sampling_ratio, aligned) = match kind {
            Kind::Max { pad_ratio } => ("roi_max", pad_ratio, None, false),
            Kind::Average { pad_ratio } => ("roi_average", pad_ratio, None, false),
            Kind::Align { sampling_ratio, aligned } => ("roi_align", 0.0, sampling_ratio, aligned),
        };
        let params = Params {
            rois: rois.address,
            scale,
            pad_ratio,
            map: map.map(|size| size as i32),
            bins: bins.map(|size| size as i32),
            sampling_ratio: sampling_ratio.unwrap_or(0).try_into()?,
            aligned: aligned.into(),
            ..Params::zeroed()
        };
        Ok(Self { device, kernel, params, map, output, input, rois })
    }

    pub fn forward(&self, channels_per_block: usize) -> Result<Kernels> {
        self.prepare(false, &self.input, None, channels_per_block)
    }

    /// For max pooling this includes the forward pass, which keeps the argmax.
    pub fn backward(&self, upstream: &Rc<Buffer>, channels_per_block: usize) -> Result<Kernels> {
        expect_shape(upstream, self.output)?;
        if self.kernel != "roi_max" {
            return self.prepare(true, upstream, None, channels_per_block);
        }
        let argmax = self.device.allocate(upstream.bytes)?;
        let forward = self.prepare(false, &self.input, Some(&argmax), channels_per_block)?;
        let mut both = self.prepare(true, upstream, Some(&argmax), channels_per_block)?;
        both.steps.splice(..0, forward.steps);
        both.buffers.extend([self.input.clone(), forward.target]);
        Ok(both)
    }

    fn prepare(
        &self,
        backward: bool,
        source: &Rc<Buffer>,
        argmax: Option<&Rc<Buffer>>,
        channels_per_block: usize,
    ) -> Result<Kernels> {
        let (suffix, shape) = if backward { ("_backward", self.map) } else { ("", self.output) };
        let target = self.device.allocate(4 * element_count(shape)?)?;
        let params = Params {
            source: source.address,
            target: target.address,
            argmax: argmax.map_or(0, |argmax| argmax.address),
            channels_per_block: channels_per_block.try_into()?,
            ..self.params
        };
        let grid = [self.output[0], self.map[1].div_ceil(channels_per_block), 1];
        let step = self.device.step(&format!("{}{suffix}", self.kernel), grid, THREADS, params)?;
        let buffers = [source, &self.rois].into_iter().chain(argmax).cloned().collect();
        Ok(Kernels { steps: vec![step], target, accumulates: backward, buffers })
    }
}
