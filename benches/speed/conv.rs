//! The three passes of each convolution layer. One layer also runs on a naive kernel.

use anyhow::Result;
use inbounds::Gpu;

use crate::baseline;
use crate::layers::{Layer, Pass};
use crate::table::{Row, Table, gigaflops};
use crate::timing::{check_agreement, interleaved_within, on_device};

const SECONDS_EACH: f64 = 0.5;
/// The least speed over the naive kernel.
const TARGET: f64 = 10.0;

pub fn run(gpu: &Gpu, suite: &str, table: &mut Table) -> Result<()> {
    for layer in Layer::suite(suite)?.iter().filter(|layer| crate::selected(layer.name)) {
        let loaded = &layer.on(gpu)?;
        for pass in Pass::ALL {
            let work = format!("{} {pass}", layer.name);
            let mut workloads = vec![on_device(gpu, || loaded.run(pass))];
            let want = if layer.name == baseline::LAYER {
                workloads.push(on_device(gpu, || baseline::run(loaded, pass)));
                baseline::run(loaded, pass)?
            } else {
                loaded.run_with(pass, false)?
            };
            check_agreement(&work, &loaded.run(pass)?, &want)?;
            let times = interleaved_within(&mut workloads, SECONDS_EACH)?;
            let row = Row::new(work, times[0]).rate(gigaflops(layer.flops(), times[0]));
            table.print(match times.get(1) {
                Some(&theirs) => row
                    .against("one output per invocation", theirs)
                    .target(&format!("≥ {TARGET}× as fast"), theirs >= TARGET * times[0]),
                None => row,
            });
        }
    }
    Ok(())
}
