//! WGSL against native CUDA, on the same card and inputs. See docs/cuda.md.

mod product;
mod report;
mod search;

use anyhow::{Context, Result};
use inbounds::ops::PoolMode;
use inbounds::{Backend, Gpu, GpuOptions, internals};
use report::Report;
use search::{Search, workload};
use testkit::cuda::conv::{CLAMPED, Convolution, MEDIUM, Plan};
use testkit::cuda::cudnn::{Cudnn, Layout};
use testkit::cuda::driver::{Card, Device};
use testkit::cuda::geometry::{Direction, Geometry};
use testkit::cuda::precision::Precision;
use testkit::cuda::roi::{CHANNELS_PER_BLOCK, Kind, Pooling};

use crate::layers::{Layer, Pass};
use crate::roi::{FASTER_RCNN, Head, Loaded, MSCNN, OPERATORS, Operator};
use crate::timing::on_device;

/// The cases' tolerance.
const STRICT: f32 = 1e-4;
/// TF32 and f16 both keep 11 bits of each operand.
const ROUNDED: f32 = 1e-2;
/// The subject of the tables in which both sides may use f16.
const HALF: &str = "WGSL, f16 allowed";

/// One of NVIDIA's libraries, in one precision.
#[derive(Clone, Copy)]
struct Column {
    label: &'static str,
    precision: Precision,
    tolerance: f32,
}

const CUDNN_F32: [Column; 2] = [
    Column { label: "cuDNN strict f32", precision: Precision::Strict, tolerance: STRICT },
    Column { label: "cuDNN TF32", precision: Precision::Tf32, tolerance: ROUNDED },
];
const CUDNN_F16: Column =
    Column { label: "cuDNN f16", precision: Precision::Half, tolerance: ROUNDED };
/// One image does not fill a large card, so the core layers also run on this many.
const BATCH: usize = 16;

pub fn run(gpu: &Gpu, suite: &str) -> Result<()> {
    let adapter = gpu.adapter();
    // On DX12, wgpu gives twin cards the same address.
    let is_sure = |address: &String| adapter.backend == Backend::Vulkan && !address.is_empty();
    let pci_address = Some(internals::pci_address(gpu)).filter(is_sure);
    let device = match Device::open(&Card { name: adapter.name.clone(), pci_address }) {
        Ok(device) => device,
        Err(reason) => {
            println!("\nThe comparison with CUDA was not run: {reason:#}.");
            return Ok(());
        }
    };
    println!("\nWGSL against CUDA on {}.", adapter.name);
    let is_core = suite == "core";
    let mut layers: Vec<_> =
        Layer::suite(suite)?.into_iter().map(|layer| (layer.name.to_owned(), layer)).collect();
    for (name, mut layer) in if is_core { layers.clone() } else { Vec::new() } {
        layer.input[0] *= BATCH;
        layers.push((format!("{name} ×{BATCH}"), layer));
    }
    layers.retain(|(name, _)| crate::selected(name));

    // The environment that chose the adapter chooses it again.
    let half = &Gpu::with_options(GpuOptions::new().precision(inbounds::Precision::F16))?;
    let mut bench = Bench { gpu, half, device: &device, report: Report::default() };
    if OPERATORS.iter().any(|(name, _)| crate::selected(name)) {
        bench.roi_table(if is_core { FASTER_RCNN } else { MSCNN });
    }
    if !layers.is_empty() {
        bench.clamp_table(&layers);
    }
    // NVIDIA's libraries come last: where one is half installed, it can abort the process.
    if is_core {
        bench.product_tables();
    }
    if !layers.is_empty() {
        bench.conv_table(&layers);
    }
    bench.report.outcome()
}

/// A pass of a layer as CUDA sees it, with the operands that WGSL has and the result that it gives.
struct Problem {
    loaded: crate::layers::Loaded,
    geometry: Geometry,
    direction: Direction,
    operands: [Vec<f32>; 2],
    want: Vec<f32>,
}

impl Problem {
    fn new(gpu: &Gpu, layer: &Layer, pass: Pass) -> Result<Self> {
        let loaded = layer.on(gpu)?;
        let mut shapes = [layer.input, layer.weight_shape(), layer.output_shape()];
        let mut tensors = [&loaded.input, &loaded.weight, &loaded.upstream];
        if layer.transposed {
            shapes.reverse();
            tensors.reverse();
        }
        let direction = match (pass, layer.transposed) {
            (Pass::Forward, false) | (Pass::InputGradient, true) => Direction::Forward,
            (Pass::Forward, true) | (Pass::InputGradient, false) => Direction::InputGradient,
            (Pass::WeightGradient, _) => Direction::WeightGradient,
        };
        let ([input, weight, output], [a, b, _]) = (shapes, direction.roles(tensors));
        let Layer { stride, padding, groups, .. } = *layer;
        let geometry = Geometry {
            input,
            weight,
            output,
            stride: [stride; 2],
            dilation: [1; 2],
            padding,
            groups,
        };
        let (operands, want) = ([a.to_vec()?, b.to_vec()?], loaded.run(pass)?.to_vec()?);
        Ok(Self { loaded, geometry, direction, operands, want })
    }

    fn operands(&self) -> [&[f32]; 2] {
        [&self.operands[0], &self.operands[1]]
    }

    fn on<'a>(&self, device: &'a Device) -> Result<Convolution<'a>> {
        Convolution::new(device, self.geometry, self.direction, self.operands(), None)
    }

    /// Tries each of cuDNN's layouts and algorithms.
    fn search<'a>(
        &self,
        device: &'a Device,
        cudnn: &'a Cudnn<'a>,
        Column { precision, tolerance, .. }: Column,
    ) -> Search<'a, '_> {
        let mut search = Search::new(device, &self.want, tolerance);
        for (name, layout) in [("NHWC", Layout::Nhwc), ("NCHW", Layout::Nchw)] {
            match cudnn.convolution(
                self.geometry,
                self.direction,
                self.operands(),
                precision,
                layout,
            ) {
                Ok(theirs) => theirs.algorithms().into_iter().for_each(|choice| {
                    search.offer(format!("{name} algorithm {}", choice.0), theirs.prepare(choice));
                }),
                Err(error) => search.reject(name, &error),
            }
        }
        search
    }
}

struct Bench<'a> {
    gpu: &'a Gpu,
    /// The same card, with f16 allowed.
    half: &'a Gpu,
    device: &'a Device,
    report: Report,
}

impl Bench<'_> {
    fn attempt(&mut self, work: &str, row: impl FnOnce(&mut Self, &str) -> Result<()>) {
        if let Err(error) = row(self, work) {
            self.report.fail(work, &error);
        }
    }

    fn conv_table(&mut self, layers: &[(String, Layer)]) {
        let cudnn = Cudnn::open(self.device);
        let mut columns = vec!["our CUDA"];
        match &cudnn {
            Ok(cudnn) => {
                println!("\ncuDNN's version is {}.", cudnn.version);
                columns.extend(CUDNN_F32.map(|column| column.label));
            }
            Err(reason) => println!("\ncuDNN's columns are left out: {reason:#}."),
        }
        self.report.start("WGSL", &columns);
        for (name, layer) in layers {
            for pass in Pass::ALL {
                self.attempt(&format!("{name} {pass}"), |bench, work| {
                    bench.conv_row(work, layer, pass, cudnn.as_ref().ok())
                });
            }
        }
        self.report.end();
        if let Ok(cudnn) = &cudnn {
            self.half_table(layers, cudnn);
        }
    }

    fn half_table(&mut self, layers: &[(String, Layer)], cudnn: &Cudnn<'_>) {
        self.report.start(HALF, &[CUDNN_F16.label]);
        for (name, layer) in layers {
            for pass in Pass::ALL {
                self.attempt(
                    &format!("{name} {pass}"),
                    |Self { half, device, report, .. }, work| {
                        let problem = Problem::new(half, layer, pass)?;
                        let wgsl = on_device(half, || problem.loaded.run(pass));
                        report.row(
                            device,
                            work,
                            wgsl,
                            vec![problem.search(device, cudnn, CUDNN_F16)],
                        )
                    },
                );
            }
        }
        self.report.end();
    }

    fn conv_row(
        &mut self,
        work: &str,
        layer: &Layer,
        pass: Pass,
        cudnn: Option<&Cudnn<'_>>,
    ) -> Result<()> {
        let problem = Problem::new(self.gpu, layer, pass)?;
        let mut search = Search::new(self.device, &problem.want, STRICT);
        let ours = problem.on(self.device)?;
        ours.plans()
            .into_iter()
            .for_each(|plan| search.offer(plan.to_string(), ours.prepare(plan)));
        let mut searches = vec![search];
        if let Some(cudnn) = cudnn {
            searches.extend(CUDNN_F32.map(|column| problem.search(self.device, cudnn, column)));
        }
        let wgsl = on_device(self.gpu, || problem.loaded.run(pass));
        self.report.row(self.device, work, wgsl, searches)
    }

    /// What it costs one of our CUDA kernels to clamp every index into a buffer.
    fn clamp_table(&mut self, layers: &[(String, Layer)]) {
        self.report.start("CUDA, clamped", &["CUDA, unclamped"]);
        for (name, layer) in layers.iter().filter(|(_, layer)| layer.groups == 1) {
            self.attempt(&format!("{name} forward"), |Self { gpu, device, report, .. }, work| {
                let problem = Problem::new(gpu, layer, Pass::Forward)?;
                let ours = problem.on(device)?;
                let [clamped, plain] = [CLAMPED, MEDIUM].map(|method| {
                    let (plan, mut search) =
                        (Plan { method, splits: 1 }, Search::new(device, &problem.want, STRICT));
                    search.offer(plan.to_string(), ours.prepare(plan));
                    search
                });
                let (clamped, _) = clamped.finish()?;
                report.row(device, work, workload(device, &*clamped.work), vec![plain])
            });
        }
        self.report.end();
    }

    fn roi_table(&mut self, head: Head) {
        self.report.start("WGSL", &["our CUDA"]);
        for (name, operator) in OPERATORS.into_iter().filter(|(name, _)| crate::selected(name)) {
            let is_max = matches!(operator, Operator::Pool(PoolMode::Max));
            let gradient = if is_max { "forward and backward" } else { "backward" };
            for (direction, backward) in [("forward", false), (gradient, true)] {
                self.attempt(&format!("{name} {direction}"), |bench, work| {
                    bench.roi_row(work, head, operator, backward)
                });
            }
        }
        self.report.end();
    }

    fn roi_row(
        &mut self,
        work: &str,
        head: Head,
        operator: Operator,
        backward: bool,
    ) -> Result<()> {
        let loaded = head.on(self.gpu)?;
        let kind = match operator {
            Operator::Pool(PoolMode::Max) => Kind::Max { pad_ratio: 0.0 },
            Operator::Pool(_) => Kind::Average { pad_ratio: 0.0 },
            Operator::Align(sampling_ratio) => Kind::Align { sampling_ratio, aligned: true },
        };
        let (input, rois) = (loaded.input.to_vec()?, loaded.rois.to_vec()?);
        let scale = 1.0 / head.stride as f64;
        let theirs =
            Pooling::new(self.device, kind, head.output_size, scale, (head.map, &input), &rois)?;
        let upstream = self.device.upload(&loaded.upstream.to_vec::<f32>()?)?;

        // Max pooling's gradient goes through a graph, so that WGSL too keeps the winners.
        let keeps_winners = backward && matches!(kind, Kind::Max { .. });
        let input = if keeps_winners { loaded.input.tracked() } else { loaded.input };
        let loaded = Loaded { input, ..loaded };
        let run = || {
            if keeps_winners {
                let gradients = loaded.forward(operator)?.backward_with(&loaded.upstream)?;
                Ok(gradients.get(&loaded.input).cloned())
            } else if backward {
                loaded.backward(operator).map(Some)
            } else {
                loaded.forward(operator).map(Some)
            }
        };
        let want = run()?.context("the input has no gradient")?.to_vec()?;

        let mut search = Search::new(self.device, &want, STRICT);
        for channels in CHANNELS_PER_BLOCK {
            let kernels = if backward {
                theirs.backward(&upstream, channels)
            } else {
                theirs.forward(channels)
            };
            search.offer(format!("{channels} channels a block"), kernels);
        }
        self.report.row(self.device, work, on_device(self.gpu, run), vec![search])
    }
}
