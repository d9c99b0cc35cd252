//! The operators that sample at learned positions, at real networks' sizes.
//!
//! A backward pass gives every gradient. Its row shows the peak memory of both passes. It sorts the
//! samples by cell, so that its sums repeat bit for bit. A map of few channels does not repay that.

use anyhow::Result;
use inbounds::ops::{self, Conv2d, DeformConv2d, GridSample, PsRoiAlign, PsRoiPool};
use inbounds::{Gpu, Tensor};

use crate::layers::random;
use crate::roi::Head;
use crate::table::{Row, Table};
use crate::timing::{interleaved, on_device};

/// Those of Deformable DETR's encoder, on a photo of 800×1333.
const LEVELS: [[usize; 2]; 4] = [[100, 167], [50, 84], [25, 42], [13, 21]];
const R_FCN: Head =
    Head { name: "r-fcn", map: [1, 21, 38, 63], stride: 16, rois: 300, output_size: [7, 7] };

/// The most time for a backward pass, in forward passes.
const BACKWARD_TARGET: f64 = 4.0;
/// The most time for a deformable convolution, in plain ones.
const DEFORMABLE_TARGET: f64 = 2.0;
/// The most memory for both passes of deformable attention.
const ATTENTION_MIB: u64 = 512;

type Function = Box<dyn Fn(&[Tensor]) -> inbounds::Result<Tensor>>;

struct Work {
    /// Each gets a gradient.
    inputs: Vec<Tensor>,
    forward: Function,
    /// The plain convolution that a deformable one is compared with.
    plain: Option<Function>,
    /// The target for its peak memory.
    most_mib: Option<u64>,
}

impl Work {
    fn new(
        inputs: impl Into<Vec<Tensor>>,
        forward: impl Fn(&[Tensor]) -> inbounds::Result<Tensor> + 'static,
    ) -> Self {
        Self { inputs: inputs.into(), forward: Box::new(forward), plain: None, most_mib: None }
    }

    /// The backward pass is what a training step takes beyond the forward one.
    fn print(&self, name: &str, gpu: &Gpu, table: &mut Table) -> Result<()> {
        let upstream = random(gpu, (self.forward)(&self.inputs)?.shape(), 9)?;
        let step = || {
            let tracked: Vec<_> = self.inputs.iter().map(Tensor::tracked).collect();
            (self.forward)(&tracked)?.backward_with(&upstream)
        };
        let mut workloads =
            vec![on_device(gpu, step), on_device(gpu, || (self.forward)(&self.inputs))];
        gpu.trim_memory()?;
        gpu.reset_peak_memory();
        workloads[0](1)?;
        let peak = gpu.memory().peak;
        workloads.extend(self.plain.iter().map(|plain| on_device(gpu, || plain(&self.inputs))));
        workloads[1..].iter_mut().try_for_each(|workload| workload(1))?;
        let times = interleaved(&mut workloads)?;
        let forward = Row::new(format!("{name} forward"), times[1]);
        table.print(match times.get(2) {
            Some(&plain) => forward.within(DEFORMABLE_TARGET, "conv2d without Winograd", plain),
            None => forward,
        });
        let backward = Row::new(format!("{name} backward"), times[0] - times[1])
            .rate(format!("peak {} MiB", peak >> 20))
            .within(BACKWARD_TARGET, "its forward pass", times[1]);
        table.print(match self.most_mib {
            Some(most) => backward.target(&format!("≤ {most} MiB"), peak <= most << 20),
            None => backward,
        });
        Ok(())
    }
}

/// `each` positions for every cell of every level, within `reach` of its centre. A map spans 0 to 1.
fn around_cells(levels: &[[usize; 2]], each: usize, reach: f32) -> Vec<f32> {
    let (mut rng, mut positions) = (fastrand::Rng::with_seed(5), Vec::new());
    for &[height, width] in levels {
        for cell in (0..height * width * each).map(|sample| sample / each) {
            let centre = [(cell % width, width), (cell / width, height)]
                .map(|(at, size)| (at as f32 + 0.5) / size as f32);
            positions.extend(centre.map(|at| at + reach * (2.0 * rng.f32() - 1.0)));
        }
    }
    positions
}

fn grid(gpu: &Gpu, map @ [images, _, height, width]: [usize; 4]) -> Result<Work> {
    let positions = around_cells(&vec![[height, width]; images], 1, 0.01);
    let grid =
        Tensor::from_slice(gpu, [images, height, width, 2], &positions)?.mul(2.0)?.sub(1.0)?;
    Ok(Work::new([random(gpu, &map, 1)?, grid], |t| {
        ops::grid_sample(&t[0], &t[1], GridSample::new())
    }))
}

/// Each cell is a query. With `crowded`, that many queries all sample one cell of each level.
fn attention(gpu: &Gpu, crowded: Option<usize>) -> Result<Work> {
    let cells = LEVELS.iter().map(|[height, width]| height * width).sum();
    let shape = [1, crowded.unwrap_or(cells), 8, LEVELS.len(), 4, 2];
    let locations = match crowded {
        Some(_) => Tensor::full(gpu, shape, 0.31f32)?,
        None => Tensor::from_slice(gpu, shape, &around_cells(&LEVELS, 8 * LEVELS.len() * 4, 0.05))?,
    };
    let inputs = [random(gpu, &[1, cells, 8, 32], 1)?, locations, random(gpu, &shape[..5], 2)?];
    let work = Work::new(inputs, |t| ops::deformable_attention(&t[0], &LEVELS, &t[1], &t[2]));
    Ok(Work { most_mib: Some(ATTENTION_MIB), ..work })
}

fn convolution(gpu: &Gpu) -> Result<Work> {
    let planes = |channels, seed| random(gpu, &[2, channels, 100, 168], seed);
    let inputs = [
        planes(256, 1)?,
        planes(18, 2)?.mul(2.0)?,
        random(gpu, &[256, 256, 3, 3], 3)?,
        planes(9, 4)?,
    ];
    let work = Work::new(inputs, |t| {
        ops::deform_conv2d(&t[0], &t[1], &t[2], None, DeformConv2d::new().padding(1).mask(&t[3]))
    });
    let plain =
        |t: &[Tensor]| ops::conv2d(&t[0], &t[2], None, Conv2d::new().padding(1).winograd(false));
    Ok(Work { plain: Some(Box::new(plain)), ..work })
}

fn position_sensitive(
    gpu: &Gpu,
    pool: fn(&Tensor, &Tensor) -> inbounds::Result<Tensor>,
) -> Result<Work> {
    let ([images, classes, height, width], rois) = (R_FCN.map, R_FCN.on(gpu)?.rois);
    Ok(Work::new([random(gpu, &[images, classes * 49, height, width], 1)?], move |t| {
        pool(&t[0], &rois)
    }))
}

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    type Make = fn(&Gpu) -> Result<Work>;
    const SCALE: f64 = 1.0 / R_FCN.stride as f64;
    let all: [(&str, Make); 8] = [
        ("grid_sample 4×64×96×128", |gpu| grid(gpu, [4, 64, 96, 128])),
        ("grid_sample 4×3×384×512", |gpu| grid(gpu, [4, 3, 384, 512])),
        ("deform_conv2d 2×256×100×168", convolution),
        ("deformable_attention 22223", |gpu| attention(gpu, None)),
        ("deformable_attention crowded 5500", |gpu| attention(gpu, Some(5500))),
        ("deformable_attention crowded 22000", |gpu| attention(gpu, Some(22_000))),
        ("ps_roi_pool", |gpu| {
            position_sensitive(gpu, |map, rois| {
                ops::ps_roi_pool(map, rois, PsRoiPool::new(7).spatial_scale(SCALE))
            })
        }),
        ("ps_roi_align 2", |gpu| {
            position_sensitive(gpu, |map, rois| {
                ops::ps_roi_align(
                    map,
                    rois,
                    PsRoiAlign::new(7).spatial_scale(SCALE).sampling_ratio(2),
                )
            })
        }),
    ];
    let mut chosen = all.into_iter().filter(|(name, _)| crate::selected(name));
    chosen.try_for_each(|(name, make)| make(gpu)?.print(name, gpu, table))
}
