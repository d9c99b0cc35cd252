//! Criterion's measurements, in GFLOP/s for convolution and GB/s for the ROI operators.

use std::time::{Duration, Instant};

use anyhow::Result;
use criterion::measurement::{Measurement, ValueFormatter};
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use inbounds::Gpu;

use crate::layers::{Layer, Pass};
use crate::roi::{COMMON_OPERATORS, FASTER_RCNN, MSCNN};
use crate::timing::{Workload, on_device, seconds_per_call};

/// Wall time in nanoseconds, with elements shown as floating-point operations.
struct Wall;

impl Measurement for Wall {
    type Intermediate = Instant;
    type Value = f64;

    fn start(&self) -> Instant {
        Instant::now()
    }

    fn end(&self, start: Instant) -> f64 {
        start.elapsed().as_nanos() as f64
    }

    fn add(&self, a: &f64, b: &f64) -> f64 {
        a + b
    }

    fn zero(&self) -> f64 {
        0.0
    }

    fn to_f64(&self, value: &f64) -> f64 {
        *value
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Wall {
    fn scale_values(&self, _: f64, values: &mut [f64]) -> &'static str {
        values.iter_mut().for_each(|nanoseconds| *nanoseconds /= 1e6);
        "ms"
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Elements(flops) => (flops, "GFLOP/s"),
            Throughput::Bytes(bytes) => (bytes, "GB/s"),
            _ => (1, "calls/ns"),
        };
        values.iter_mut().for_each(|value| *value = amount as f64 / *value);
        unit
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        "ns"
    }
}

fn measure(
    group: &mut BenchmarkGroup<'_, Wall>,
    name: &str,
    mut workload: Workload<'_>,
) -> Result<()> {
    // The first call compiles. The second tells how long ten samples need.
    workload(1)?;
    let needed = Duration::from_secs_f64(12.0 * seconds_per_call(&mut workload, 1)?);
    group
        .sampling_mode(SamplingMode::Flat)
        .measurement_time(needed.max(Duration::from_millis(600)));
    let mut outcome = Ok(());
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|calls| {
            let start = Wall.start();
            if let Err(error) = workload(calls) {
                outcome = Err(error);
            }
            Wall.end(start)
        });
    });
    outcome
}

pub fn run(gpu: &Gpu) -> Result<()> {
    let mut criterion = (Criterion::default().with_measurement(Wall))
        .sample_size(10)
        .nresamples(2_000)
        .warm_up_time(Duration::from_millis(100))
        .configure_from_args();
    for layer in Layer::suite("core")?.iter().filter(|layer| crate::selected(layer.name)) {
        let loaded = layer.on(gpu)?;
        let mut group = criterion.benchmark_group(layer.name);
        group.throughput(Throughput::Elements(layer.flops()));
        for pass in Pass::ALL {
            measure(&mut group, &pass.to_string(), on_device(gpu, || loaded.run(pass)))?;
        }
    }
    for head in [FASTER_RCNN, MSCNN] {
        let loaded = head.on(gpu)?;
        let mut group = criterion.benchmark_group(head.name);
        group.throughput(Throughput::Bytes(loaded.bytes()));
        for (name, operator) in
            COMMON_OPERATORS.into_iter().filter(|(name, _)| crate::selected(name))
        {
            measure(
                &mut group,
                &format!("{name} forward"),
                on_device(gpu, || loaded.forward(operator)),
            )?;
            measure(
                &mut group,
                &format!("{name} backward"),
                on_device(gpu, || loaded.backward(operator)),
            )?;
        }
    }
    Ok(())
}
