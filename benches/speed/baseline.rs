//! The tuned convolution against a kernel that computes one output per invocation.

use anyhow::{Context, Result};
use inbounds::{Gpu, Tensor, internals};

use crate::layers::{Layer, Loaded, Pass};
use crate::table::{Ratios, Row, Target, gigaflops};
use crate::timing::{check_agreement, interleaved, on_device};

/// It is compiled exactly as the library's own kernels are.
fn plain(loaded: &Loaded, pass: Pass) -> inbounds::Result<Tensor> {
    let Loaded { layer, input, weight, upstream } = loaded;
    let (direction, operands, like) = match pass {
        Pass::Forward => ("forward", [input, weight], upstream),
        Pass::InputGradient => ("input_gradient", [upstream, weight], input),
        Pass::WeightGradient => ("weight_gradient", [upstream, input], weight),
    };
    let source = include_str!("baseline.wgsl");
    let params = [
        ("channels", layer.input[1]),
        ("filters", layer.filters),
        ("side", layer.input[2]),
        ("taps", layer.kernel[0]),
    ];
    internals::run_baseline(source, direction, operands, like.shape(), &params)
}

pub fn ratios(gpu: &Gpu, ratios: &mut Ratios) -> Result<()> {
    let layer =
        Layer::all()?.into_iter().find(|layer| layer.name == "3x3-256").context("no 3x3-256")?;
    if !crate::selected(layer.name) {
        return Ok(());
    }
    let loaded = &layer.on(gpu)?;
    for pass in Pass::ALL {
        let work = format!("{} {pass}", layer.name);
        check_agreement(&work, &loaded.run(pass)?, &plain(loaded, pass)?)?;
        let times = interleaved(&mut [
            on_device(gpu, || loaded.run(pass)),
            on_device(gpu, || plain(loaded, pass)),
        ])?;
        ratios.push(Row {
            work,
            ours: times[0],
            rate: gigaflops(layer.flops(), times[0]),
            against: "one output per invocation".into(),
            theirs: times[1],
            target: Target::AtLeast(10.0),
        });
    }
    Ok(())
}
