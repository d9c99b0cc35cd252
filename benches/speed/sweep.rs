//! Every convolution method on every layer, to set the heuristics from. Each result is checked
//! against the default method's. `INBOUNDS_BENCH_SECONDS` limits the time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inbounds::Gpu;
use inbounds::internals::with_conv_method;

use crate::layers::{Layer, Loaded, Pass};
use crate::timing::{Workload, check_agreement, interleaved, on_device, seconds_per_call};

/// A method this many times slower than the default is timed only once.
const TOO_SLOW: f64 = 3.0;

pub fn run(gpu: &Gpu) -> Result<()> {
    let limit = std::env::var("INBOUNDS_BENCH_SECONDS").ok().map(|text| text.parse()).transpose();
    let limit = limit.context("INBOUNDS_BENCH_SECONDS")?.map_or(Duration::MAX, Duration::from_secs);
    let start = Instant::now();
    println!("Milliseconds, fastest first. `default` is the heuristic's choice.");
    for layer in Layer::all()?.iter().filter(|layer| crate::selected(layer.name)) {
        let loaded = layer.on(gpu)?;
        for pass in Pass::ALL {
            let in_time = || start.elapsed() < limit;
            let times = sweep(gpu, &loaded, pass, in_time)?;
            let times: Vec<_> = times
                .iter()
                .map(|(method, seconds)| format!("{method} {:.3}", 1e3 * seconds))
                .collect();
            println!("{} {pass}: {}", layer.name, times.join(", "));
            if !in_time() {
                println!("Out of time: that line may lack methods, and the rest was not run.");
                return Ok(());
            }
        }
    }
    Ok(())
}

fn sweep(
    gpu: &Gpu,
    loaded: &Loaded,
    pass: Pass,
    in_time: impl Fn() -> bool,
) -> Result<Vec<(String, f64)>> {
    let (want, methods) = with_conv_method("default", || loaded.run(pass));
    let want = want?;
    let (mut times, mut names) = (Vec::new(), Vec::new());
    let mut workloads: Vec<Workload<'_>> = Vec::new();
    let mut default = None;
    for method in ["default".to_owned()].into_iter().chain(methods).take_while(|_| in_time()) {
        let name = method.clone();
        let run = move || with_conv_method(&name, || loaded.run(pass)).0;
        if let Err(error) =
            run().map_err(Into::into).and_then(|got| check_agreement(&method, &got, &want))
        {
            println!("{} {pass}: {method} FAILED: {error}", loaded.layer.name);
            continue;
        }
        let mut workload = on_device(gpu, run);
        let seconds = seconds_per_call(&mut workload, 1)?;
        if seconds > TOO_SLOW * *default.get_or_insert(seconds) {
            times.push((method, seconds));
        } else {
            names.push(method);
            workloads.push(workload);
        }
    }
    times.extend(names.into_iter().zip(interleaved(&mut workloads)?));
    times.sort_by(|a, b| a.1.total_cmp(&b.1));
    Ok(times)
}
