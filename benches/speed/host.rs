//! The calling thread's CPU time for each launch, beside that of a bare wgpu dispatch. On a card
//! this decides how fast a small network runs. It includes submitting, and not waiting.
//!
//! Most of a replay's time is wgpu's and the driver's: unlike the bare dispatch, each launch has
//! its own pipeline and parameters. These launches are tiny, and share a submission. Heavier work
//! needs more submissions, each of which costs far more than a dispatch.

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use inbounds::onnx::Model;
use inbounds::ops::{self, Activation, Conv2d};
use inbounds::{Gpu, Plan, Tensor, internals};
use testkit::onnx::{FLOAT, Graph, node};

use crate::layers::random;
use crate::table::{Row, Table};
use crate::timing::{launches, median};

/// As many launches as a small detector has.
const DEPTH: usize = 178;
const RUNS_IN_A_TURN: usize = 8;
const TURNS: usize = 25;
const SHAPE: [usize; 4] = [1, 4, 4, 4];
/// The targets, in bare dispatches: for an eager call, and for a launch that is replayed.
const EAGER: f64 = 8.0;
const REPLAYED: f64 = 3.0;

struct Work<'a> {
    name: &'static str,
    /// The most time for a launch, in bare dispatches.
    target: f64,
    launches: usize,
    /// Submits those launches.
    run: Box<dyn Fn() -> Result<()> + 'a>,
}

impl<'a> Work<'a> {
    fn new<T>(
        name: &'static str,
        target: f64,
        gpu: &'a Gpu,
        work: impl Fn() -> inbounds::Result<T> + 'a,
    ) -> Result<Self> {
        let launches = launches(gpu, &work)?;
        Ok(Self {
            name,
            target,
            launches,
            run: Box::new(move || Ok(work().and_then(|_| gpu.flush())?)),
        })
    }
}

/// One pipeline, one pass and one submission, with bind groups made beforehand.
fn bare(gpu: &Gpu) -> Work<'static> {
    let (device, queue) = internals::wgpu_handles(gpu);
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::include_wgsl!("host.wgsl")),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let [x, y, b] = &[(); 3].map(|()| {
        let (label, usage) = (None, wgpu::BufferUsages::STORAGE);
        device.create_buffer(&wgpu::BufferDescriptor {
            label,
            size: 256,
            usage,
            mapped_at_creation: false,
        })
    });
    let groups = [[x, b, y], [y, b, x]].map(|buffers| {
        let entries: Vec<_> = ((0..).zip(buffers.map(wgpu::Buffer::as_entire_binding)))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let layout = &pipeline.get_bind_group_layout(0);
        device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        })
    });
    let run = move || {
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        for group in groups.iter().cycle().take(DEPTH) {
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(1, 1, 1);
        }
        drop(pass);
        queue.submit([encoder.finish()]);
        Ok(())
    };
    Work { name: "a bare wgpu dispatch", target: 1.0, launches: DEPTH, run: Box::new(run) }
}

/// Convolutions and softmaxes in turn, which no model can fuse.
fn model(gpu: &Gpu, weight: &Tensor) -> Result<Model> {
    let mut graph = (Graph::new().input("x0", FLOAT, &SHAPE.map(|size| size as i64))).floats(
        "w",
        &[4, 4, 3, 3],
        &weight.to_vec()?,
    );
    for i in 0..DEPTH / 2 {
        graph = (graph.node(node(&format!("y{i} = Conv x{i} w")).ints("pads", &[1; 4])))
            .node(node(&format!("x{} = Softmax y{i}", i + 1)));
    }
    let graph = graph.output(&format!("x{}", DEPTH / 2), FLOAT);
    Ok(Model::from_bytes(gpu, &graph.model())?)
}

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    if !crate::selected("host") {
        return Ok(());
    }
    let (x, b) = (random(gpu, &SHAPE, 1)?, random(gpu, &SHAPE, 2)?);
    let weight = ops::mul(&random(gpu, &[4, 4, 3, 3], 3)?, 0.1)?;
    let options = Conv2d::new().padding(1).activation(Activation::Relu);
    let add = |x: &Tensor| ops::add(x, &b);
    let conv = |x: &Tensor| ops::conv2d(x, &weight, None, options);
    let matrix = ops::mul(&random(gpu, &[4, 4], 4)?, 0.5)?;
    let linear = |x: &Tensor| ops::linear(x, &matrix, None);
    let matmul = |x: &Tensor| ops::matmul(x, &b);
    let attention = |x: &Tensor| ops::attention(x, &b, &b, ops::Attention::new());
    let both = |x: &Tensor| (0..DEPTH / 2).try_fold(x.clone(), |x, _| add(&conv(&x)?));
    let plan = Plan::new(|[x]| Ok([both(x)?]));
    plan.run([&x])?;
    ensure!(plan.run([&x])?[0].to_vec::<f32>()? == both(&x)?.to_vec::<f32>()?, "a replay differs");

    let repeated = |step: &dyn Fn(&Tensor) -> inbounds::Result<Tensor>| {
        (0..DEPTH).try_fold(x.clone(), |x, _| step(&x))
    };
    let model = model(gpu, &weight)?;
    let all = [
        bare(gpu),
        Work::new("Host time: add", EAGER, gpu, || repeated(&add))?,
        Work::new("Host time: conv2d", EAGER, gpu, || repeated(&conv))?,
        Work::new("Host time: linear", EAGER, gpu, || repeated(&linear))?,
        Work::new("Host time: matmul", EAGER, gpu, || repeated(&matmul))?,
        Work::new("Host time: attention", EAGER, gpu, || repeated(&attention))?,
        Work::new("Host time: a plan's launch", REPLAYED, gpu, || plan.run([&x]))?,
        Work::new("Host time: an ONNX model's launch", REPLAYED, gpu, || model.run([("x0", &x)]))?,
    ];

    let mut samples = vec![Vec::new(); all.len()];
    for _ in 0..TURNS {
        for (work, samples) in all.iter().zip(&mut samples) {
            let start = ThreadTime::now();
            (0..RUNS_IN_A_TURN).try_for_each(|_| (work.run)())?;
            samples.push(start.elapsed().as_secs_f64() / (RUNS_IN_A_TURN * work.launches) as f64);
            internals::wgpu_handles(gpu).0.poll(wgpu::PollType::wait_indefinitely())?;
            gpu.synchronize()?;
        }
    }
    let seconds: Vec<_> = samples.into_iter().map(median).collect();
    for (work, &own) in all.iter().zip(&seconds).skip(1) {
        table.print(Row::new(work.name, own).within(work.target, all[0].name, seconds[0]));
    }
    Ok(())
}
