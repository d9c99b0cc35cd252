//! Sharpens a rough mask along a photo's edges, with a dense CRF that needs no training.
//!
//!     cargo run --release --example refine_mask -- photo.jpg rough.png --out sharp.png

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use inbounds::data::RoughMaskFile;
use inbounds::ops::{self, RefineMask, RoughMask};
use inbounds::vision::{Photo, PictureFile};
use inbounds::{DType, Gpu, Tensor};

/// Moves the edges of a rough mask to those of its photo, and removes its specks.
#[derive(Parser)]
#[command(name = "refine_mask")]
struct Command {
    /// A JPEG, PNG, WebP, BMP or TIFF file
    photo: PathBuf,

    /// A palette, grey or RGB PNG of the photo's size. Each of its values is a class
    rough_mask: PathBuf,

    /// Where to write the new mask, which has the rough one's format and values
    #[arg(long, value_name = "PNG")]
    out: PathBuf,

    /// Take 255 as a class even beside two others, where it would mean "unknown" and be filled in
    #[arg(long)]
    keep_255: bool,

    /// The chance that a pixel of the rough mask is right. The higher, the less it changes
    #[arg(long, value_name = "CHANCE", default_value_t = 0.7)]
    confidence: f64,

    /// How far pixels of like colour act on each other [default: follows the photo's size]
    #[arg(long, value_name = "PIXELS")]
    theta_alpha: Option<f64>,

    /// How far colours may differ and still be alike, from 0 to 255 [default: 13]
    #[arg(long, value_name = "DISTANCE")]
    theta_beta: Option<f64>,

    /// How strongly the mask is pulled to the photo's edges [default: 10]
    #[arg(long, value_name = "WEIGHT")]
    bilateral_weight: Option<f64>,

    /// How strongly specks and ragged edges are smoothed away [default: 3]
    #[arg(long, value_name = "WEIGHT")]
    spatial_weight: Option<f64>,

    /// The steps of the mean field [default: 5]
    #[arg(long, value_name = "N")]
    iterations: Option<usize>,
}

fn main() -> Result<()> {
    let command @ Command { photo: path, rough_mask, out, .. } = &Command::parse();
    let is_png = out.extension().is_none_or(|ending| ending.eq_ignore_ascii_case("png"));
    ensure!(is_png, "a mask is written as a PNG, so {} should end in .png", out.display());
    let out = PictureFile::new(out, &[path, rough_mask])?;
    let open = if command.keep_255 { RoughMaskFile::open_keeping_255 } else { RoughMaskFile::open };
    let (photo, rough) = (Photo::open(path)?, open(rough_mask)?);
    let ([height, width], [down, across]) = (photo.size(), rough.size());
    ensure!(
        [down, across] == [height, width],
        "the mask {} is {across}x{down}, but the photo is {width}x{height} once it is upright",
        rough_mask.display()
    );

    let gpu = Gpu::new()?;
    let colours = Tensor::from_u8(&gpu, [1, height, width, 3], photo.pixels(), DType::F32)?;
    let colours = ops::permute(&colours, [0, 3, 1, 2])?;
    let classes = Tensor::from_slice(&gpu, [1, height, width], rough.classes())?;
    let start = RoughMask::labels(&classes, rough.class_count());
    let start = start.unknown(RoughMaskFile::UNKNOWN).confidence(command.confidence);
    let refined = ops::refine_mask(&colours, start, command.options())?.labels.to_vec::<i32>()?;

    rough.save_classes(&refined, out.path())?;
    let changed = refined.iter().zip(rough.classes()).filter(|(new, old)| new != old).count();
    let (share, count) = (100.0 * changed as f64 / refined.len() as f64, rough.class_count());
    let summary = format!("{count} classes, {share:.1}% of the pixels changed");
    let _ = writeln!(std::io::stderr(), "wrote {:?}: {summary}", out.path());
    Ok(())
}

impl Command {
    fn options(&self) -> RefineMask {
        let options = RefineMask::new();
        let options = self.theta_alpha.map_or(options, |theta| options.theta_alpha(theta));
        let options = self.theta_beta.map_or(options, |theta| options.theta_beta(theta));
        let options = self.bilateral_weight.map_or(options, |w| options.bilateral_weight(w));
        let options = self.spatial_weight.map_or(options, |w| options.spatial_weight(w));
        self.iterations.map_or(options, |iterations| options.iterations(iterations))
    }
}
