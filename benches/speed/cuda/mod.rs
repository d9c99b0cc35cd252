//! WGSL against native CUDA, on the same card and inputs: our own CUDA kernels, cuDNN and cuBLAS.
//!
//! ```sh
//! INBOUNDS_BENCH=cuda cargo bench --features cuda
//! ```
//!
//! **This has never run on a GPU.** The kernels compile with NVRTC, and pass the cases on the CPU
//! shim of `tests/cuda`. The calls to cuDNN and cuBLAS have met only stand-ins.
//!
//! # What it needs
//!
//! It builds with no CUDA toolkit. If one of these is missing, it says so and runs the rest:
//!
//! | For | It needs |
//! |---|---|
//! | Any comparison | A Maxwell or later card, with driver 525 (CUDA 12.0) or later |
//! | The matrix products | cuBLAS 11 or 12 on `LD_LIBRARY_PATH` (`PATH` on Windows) |
//! | cuDNN's columns | cuDNN 9, on the same path |
//!
//! PyPI's `nvidia-cudnn-cu12` brings both libraries, in `nvidia/cudnn/lib` and `nvidia/cublas/lib`.
//!
//! CUDA runs on the card that WGSL runs on. On Vulkan that is found by its PCI address, and
//! elsewhere by a name that no other card has. If there is no such card, nothing is compared: choose
//! another adapter with `WGPU_ADAPTER_NAME`.
//!
//! # The columns
//!
//! | Column | What it is | Allowed difference from WGSL |
//! |---|---|---|
//! | WGSL | The library in f32, with its default options and its bounds checks | |
//! | WGSL, f16 allowed | The same under `Precision::F16`. Its tensors stay f32 | |
//! | our CUDA | The kernels of `shaders/cuda`, in f32 | 1e-4 |
//! | cuDNN strict f32 | `CUDNN_FMA_MATH`: no tensor cores | 1e-4 |
//! | cuDNN TF32 | f32 tensors with `CUDNN_DEFAULT_MATH`, which allows TF32 from Ampere on | 1e-2 |
//! | cuDNN f16 | f16 tensors and f32 sums, with `CUDNN_TENSOR_OP_MATH` | 1e-2 |
//! | cuBLAS strict f32 | `CUBLAS_COMPUTE_32F` on f32 matrices: no TF32 | 1e-4 |
//! | cuBLAS f16 | `CUBLAS_COMPUTE_32F` on f16 matrices | 1e-2 |
//!
//! A difference is a fraction of the largest value in WGSL's result, or of 1 if that is larger. A
//! ratio above 1 means that WGSL is faster. The f16 columns have tables of their own.
//!
//! - Each CUDA column shows its fastest candidate that agrees with WGSL. Ours are tile sizes and
//!   splits of the sum. cuDNN's are the algorithms of `cudnnConvolutionForward` and its two
//!   gradients, in NCHW and NHWC, with up to 2 GiB of workspace. The engines that only its graph API
//!   reaches are not tried. The chosen and the dropped candidates are listed under the table.
//! - A time is the wall time of finished work. The columns take turns, each with about 30 ms of
//!   calls, and the median counts. Transfers and changes of layout or precision are not timed.
//! - A WGSL call includes its planning and the allocation of its result. A CUDA call reuses both.
//! - Convolutions and products have no bias. On both sides, max pooling's gradient is timed with the
//!   forward pass that keeps its argmax. CUDA's ROI gradients include zeroing their result.
//! - A cell that fails says `failed`, with the reason after its row. The others still run, and the
//!   exit status is not 0. After an illegal access, though, CUDA refuses all work in the process.
//!
//! # The aims on a card
//!
//! | On an H100 | Aim | Measured by |
//! |---|---|---|
//! | Convolution in f32 | The speed of cuDNN in strict f32 | This comparison |
//! | Convolution with f16 allowed | Half the speed of cuDNN in f16 | This comparison |
//! | The ROI operators | torchvision's speed | `benches/peers`, suite `roi` |
//! | ResNet-50 at batch 1 | Faster than eager PyTorch on CUDA | `benches/peers`, suite `onnx` |
//! | The dense CRF, on any GPU | 50× pydensecrf's speed | `benches/peers`, suite `crf` |
//!
//! With no card, `RADV_FORCE_FAMILY=navi21` makes Mesa's RADV compile the kernels for AMD's RDNA2.
//! There the aims are that no kernel spills registers, and that multiply-adds are 80% of the vector
//! instructions in a convolution's inner loop, and 85% in the matrix product's. The narrow direct
//! kernels cannot reach that: with so few filters, each input is multiplied only a few times.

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

    /// What it costs our 64×64 forward kernel to clamp each index into its three buffers.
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

        // Max pooling's gradient goes through a graph, so that WGSL too keeps the argmax.
        let keeps_argmax = backward && matches!(kind, Kind::Max { .. });
        let input = if keeps_argmax { loaded.input.tracked() } else { loaded.input };
        let loaded = Loaded { input, ..loaded };
        let run = || {
            if keeps_argmax {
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
