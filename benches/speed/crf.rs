//! The dense CRF at CRF-RNN's size, and at ten times its pixels.

use anyhow::Result;
use inbounds::ops::{self, DenseCrf};
use inbounds::{Gpu, Tensor};

use crate::layers::random;
use crate::table::{Row, Table, verdict};
use crate::timing::{interleaved, median, on_device, seconds_per_call};

const LABELS: usize = 21;
const SIDE: usize = 500;
const PHOTO: &[u8] = include_bytes!("../../examples/assets/astronaut.png");

struct Loaded {
    image: Tensor,
    /// The logits and the three matrices.
    inputs: [Tensor; 4],
}

impl Loaded {
    /// One photo, tiled `down` by `across`. The time depends on the detail for each pixel, which
    /// tiling keeps the same.
    fn new(gpu: &Gpu, [down, across]: [usize; 2]) -> Result<Self> {
        let photo = image::load_from_memory(PHOTO)?.into_rgb8();
        let (height, width) = (down * SIDE, across * SIDE);
        let colour = |index: usize| {
            let (x, y) = (index % SIDE, index / width % SIDE);
            f32::from(photo[(x as u32, y as u32)][index / (height * width)])
        };
        let colours: Vec<_> = (0..3 * height * width).map(colour).collect();
        let matrix = |seed| random(gpu, &[LABELS, LABELS], seed);
        let logits = random(gpu, &[1, LABELS, height, width], 1)?;
        Ok(Self {
            image: Tensor::from_slice(gpu, [1, 3, height, width], &colours)?,
            inputs: [logits, matrix(2)?, matrix(3)?, matrix(4)?],
        })
    }

    /// The forward pass, with the building of both lattices, and the backward pass if it `trains`.
    fn run(&self, options: DenseCrf, trains: bool) -> inbounds::Result<()> {
        let [logits, spatial, bilateral, compatibility] =
            self.inputs.each_ref().map(if trains { Tensor::tracked } else { Tensor::clone });
        let output =
            ops::dense_crf(&logits, &self.image, &spatial, &bilateral, &compatibility, options)?;
        if trains { output.backward_with(&self.inputs[0]).map(drop) } else { Ok(()) }
    }

    fn compile(&self) -> inbounds::Result<()> {
        self.run(DenseCrf::new().iterations(1), true)?;
        self.image.gpu().synchronize()
    }
}

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    if !crate::selected("dense_crf") {
        return Ok(());
    }
    let loaded = &Loaded::new(gpu, [1, 1])?;
    loaded.compile()?;
    let pass = |trains| on_device(gpu, move || loaded.run(DenseCrf::new(), trains));
    let times = interleaved(&mut [pass(false), pass(true)])?;
    for (passes, seconds) in ["forward", "forward and backward"].into_iter().zip(times) {
        let row = Row::new(format!("dense_crf {LABELS}×{SIDE}×{SIDE} {passes}"), seconds);
        table.print(row.rate(format!("{:.2} Mpixel/s", (SIDE * SIDE) as f64 / seconds / 1e6)));
    }
    Ok(())
}

/// Prints how the time and the peak memory of a forward pass grow with the pixels.
pub fn scaling(gpu: &Gpu) -> Result<()> {
    const COPIES: [[usize; 2]; 3] = [[1, 1], [2, 2], [2, 5]];
    const ROUNDS: usize = 7;
    /// The most time for the largest image, as a multiple of the smallest one's.
    const TARGET: f64 = 12.0;
    Loaded::new(gpu, [1, 1])?.compile()?;
    // The sizes take turns, so that a change in the machine's speed touches all alike.
    let mut measured = COPIES.map(|_| (Vec::new(), 0));
    for _ in 0..ROUNDS {
        for (copies, (samples, peak)) in COPIES.into_iter().zip(&mut measured) {
            let loaded = Loaded::new(gpu, copies)?;
            gpu.trim_memory()?;
            gpu.reset_peak_memory();
            let mut forward = on_device(gpu, || loaded.run(DenseCrf::new(), false));
            samples.push(seconds_per_call(&mut forward, 1)?);
            *peak = gpu.memory().peak;
        }
    }
    println!("| Image | Pixels | ms | µs for each pixel | Peak MiB | Bytes for each pixel |");
    println!("|---|--:|--:|--:|--:|--:|");
    let measured = measured.map(|(samples, peak)| (median(samples), peak as f64));
    for ([down, across], (seconds, bytes)) in COPIES.into_iter().zip(measured) {
        let pixels = (down * across * SIDE * SIDE) as f64;
        println!(
            "| {}×{} | {}× | {:.0} | {:.3} | {:.0} | {:.0} |",
            down * SIDE,
            across * SIDE,
            down * across,
            1e3 * seconds,
            1e6 * seconds / pixels,
            bytes / f64::from(1 << 20),
            bytes / pixels,
        );
    }
    let [(smallest, _), .., (largest, _)] = measured;
    let target = format!("Target on lavapipe, ≤ {TARGET}× the time at 10× the pixels");
    println!("\n{}", verdict(&target, largest <= TARGET * smallest));
    Ok(())
}
