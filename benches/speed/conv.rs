//! Each layer's gradients against its forward pass.

use anyhow::Result;
use inbounds::Gpu;

use crate::layers::{Layer, Pass};
use crate::table::{Ratios, Row, Target, gigaflops};
use crate::timing::{check_agreement, interleaved, on_device};

pub fn ratios(gpu: &Gpu, layers: &[Layer], ratios: &mut Ratios) -> Result<()> {
    for layer in layers.iter().filter(|layer| crate::selected(layer.name)) {
        let loaded = &layer.on(gpu)?;
        let mut workloads = vec![on_device(gpu, || loaded.run_with(Pass::Forward, false))];
        for pass in Pass::ALL {
            check_agreement(layer.name, &loaded.run(pass)?, &loaded.run_with(pass, false)?)?;
            workloads.push(on_device(gpu, move || loaded.run(pass)));
        }
        let times = interleaved(&mut workloads)?;
        for (pass, &ours) in Pass::ALL.into_iter().zip(&times[1..]) {
            ratios.push(Row {
                work: format!("{} {pass}", layer.name),
                ours,
                rate: gigaflops(layer.flops(), ours),
                against: "forward without Winograd".into(),
                theirs: times[0],
                target: if pass == Pass::Forward { Target::None } else { Target::AtMost(1.5) },
            });
        }
    }
    Ok(())
}
