//! The ROI operators at real detectors' shapes.

use anyhow::Result;
use inbounds::ops::{self, PoolMode, RoiAlign, RoiPool};
use inbounds::{Gpu, Tensor};

use crate::layers::random;
use crate::table::{Row, Table, gigabytes};
use crate::timing::{interleaved, on_device};

/// A detector's feature map, and what it pools from it.
#[derive(Clone, Copy)]
pub struct Head {
    pub name: &'static str,
    pub map: [usize; 4],
    /// Image pixels per cell of the map.
    pub stride: usize,
    pub rois: usize,
    pub output_size: [usize; 2],
}

pub const FASTER_RCNN: Head =
    Head { name: "faster-rcnn", map: [1, 512, 38, 63], stride: 16, rois: 512, output_size: [7, 7] };
pub const MSCNN: Head =
    Head { name: "mscnn", map: [4, 512, 96, 128], stride: 8, rois: 128, output_size: [7, 5] };

#[derive(Clone, Copy)]
pub enum Operator {
    Pool(PoolMode),
    /// With its sampling ratio, if that is fixed.
    Align(Option<usize>),
}

pub const OPERATORS: [(&str, Operator); 4] = [
    ("roi_pool max", Operator::Pool(PoolMode::Max)),
    ("roi_pool average", Operator::Pool(PoolMode::Average)),
    ("roi_align 2", Operator::Align(Some(2))),
    ("roi_align adaptive", Operator::Align(None)),
];
/// Max pooling, and ROI align with two samples.
pub const COMMON_OPERATORS: [(&str, Operator); 2] = [OPERATORS[0], OPERATORS[2]];

pub struct Loaded {
    pub head: Head,
    pub input: Tensor,
    pub rois: Tensor,
    pub upstream: Tensor,
}

impl Head {
    /// The boxes' sides are log-uniform, from 32 pixels to most of the image.
    pub fn on(self, gpu: &Gpu) -> Result<Loaded> {
        let [images, channels, height, width] = self.map;
        let mut rng = fastrand::Rng::with_seed(4);
        let mut rows = Vec::new();
        for roi in 0..self.rois {
            let [x, y] = [width, height].map(|cells| {
                let extent = (cells * self.stride) as f32;
                let side = 32.0 * (0.8 * extent / 32.0).powf(rng.f32());
                let start = rng.f32() * (extent - side);
                [start, start + side]
            });
            rows.extend([(roi * images / self.rois) as f32, x[0], y[0], x[1], y[1]]);
        }
        Ok(Loaded {
            head: self,
            input: random(gpu, &self.map, 1)?,
            rois: Tensor::from_slice(gpu, [self.rois, 5], &rows)?,
            upstream: random(
                gpu,
                &[self.rois, channels, self.output_size[0], self.output_size[1]],
                2,
            )?,
        })
    }
}

impl Loaded {
    /// The bytes of the map and of the pooled regions: the least that a pass has to move.
    pub fn bytes(&self) -> u64 {
        4 * (self.input.len() + self.upstream.len()) as u64
    }

    fn pool(&self, mode: PoolMode) -> RoiPool {
        RoiPool::new(self.head.output_size).spatial_scale(1.0 / self.head.stride as f32).mode(mode)
    }

    fn align(&self, ratio: Option<usize>) -> RoiAlign {
        let options = RoiAlign::new(self.head.output_size)
            .spatial_scale(1.0 / self.head.stride as f32)
            .aligned(true);
        ratio.map_or(options, |ratio| options.sampling_ratio(ratio))
    }

    pub fn forward(&self, operator: Operator) -> inbounds::Result<Tensor> {
        match operator {
            Operator::Pool(mode) => ops::roi_pool(&self.input, &self.rois, self.pool(mode)),
            Operator::Align(ratio) => ops::roi_align(&self.input, &self.rois, self.align(ratio)),
        }
    }

    /// The gradient with nothing kept from a forward pass, so max pooling finds its maxima again.
    pub fn backward(&self, operator: Operator) -> inbounds::Result<Tensor> {
        let Self { input, rois, upstream, .. } = self;
        match operator {
            Operator::Pool(mode) => ops::roi_pool_backward(upstream, input, rois, self.pool(mode)),
            Operator::Align(ratio) => {
                ops::roi_align_backward(upstream, input.shape(), rois, self.align(ratio))
            }
        }
    }
}

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    let loaded = FASTER_RCNN.on(gpu)?;
    for (name, operator) in OPERATORS.into_iter().filter(|(name, _)| crate::selected(name)) {
        let mut workloads = [
            on_device(gpu, || loaded.forward(operator)),
            on_device(gpu, || loaded.backward(operator)),
        ];
        workloads.iter_mut().try_for_each(|workload| workload(1))?;
        for (pass, seconds) in ["forward", "backward"].into_iter().zip(interleaved(&mut workloads)?)
        {
            let rate = gigabytes(loaded.bytes(), seconds);
            table.print(Row::new(format!("{name} {pass}"), seconds).rate(rate));
        }
    }
    Ok(())
}
