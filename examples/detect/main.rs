//! Finds objects in photos with an ONNX model, such as YOLO11.
//!
//!     cargo run --release --features vision --example detect -- yolo11n.onnx photo.jpg

#[cfg(test)]
mod tests;

use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use inbounds::Gpu;
use inbounds::ops::RotatedOverlap;
use inbounds::vision::{Photo, PictureFile, Predictor, PredictorOptions};

/// Finds objects in photos.
#[derive(Parser)]
#[command(name = "detect")]
struct Arguments {
    /// A detector, such as ultralytics exports
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// JPEG, PNG, WebP, BMP or TIFF files
    #[arg(value_name = "PHOTO", required = true)]
    photos: Vec<PathBuf>,
    /// Draw the boxes into DIR/NAME.boxes.png
    #[arg(long, value_name = "DIR", default_value = "detections")]
    out: PathBuf,
    /// Keep boxes that score above this
    #[arg(long, value_name = "SCORE", default_value_t = 0.25)]
    min_score: f32,
    /// In NMS, drop a box that overlaps a better one of its class by more than this
    #[arg(long, value_name = "OVERLAP", default_value_t = 0.7)]
    iou: f32,
    /// Keep at most this many boxes
    #[arg(long, value_name = "N", default_value_t = 300, visible_alias = "max-boxes")]
    max_objects: usize,
    /// In NMS, compare oriented boxes as ultralytics does: as Gaussians, not by their exact overlap
    #[arg(long)]
    gaussian: bool,
}

fn main() -> ExitCode {
    let outcome = run(Arguments::parse(), &mut stdout());
    outcome.inspect_err(complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: Arguments, report: &mut impl Write) -> Result<()> {
    let Arguments { model, photos, out, min_score, iou, max_objects, gaussian } = arguments;
    let overlap = if gaussian { RotatedOverlap::Gaussian } else { RotatedOverlap::Union };
    let options = PredictorOptions::new().min_score(min_score).iou(iou).max_objects(max_objects);
    let model = Predictor::open_with(&Gpu::new()?, model, &options.rotated_overlap(overlap))?;

    let jobs = photos.iter().zip(PictureFile::in_folder(out, &photos, ".boxes.png")?);
    let errors = jobs.filter_map(|(path, picture)| detect(&model, path, &picture, report).err());
    let failures = errors.inspect(complain).count();
    ensure!(failures == 0, "{failures} of {} photos failed", photos.len());
    Ok(())
}

fn detect(
    model: &Predictor,
    path: &Path,
    picture: &PictureFile,
    report: &mut impl Write,
) -> Result<()> {
    let photo = Photo::open(path)?;
    let found = model.predict(&photo).with_context(|| path.display().to_string())?;
    picture.save(&found.draw(&photo)?)?;

    // Unlike `println!`, this lets the work go on after a pipe has closed.
    let (count, drawn) = (found.objects().len(), picture.path().display());
    let _ = writeln!(report, "{}: {count} found, drawn in {drawn}", path.display());
    for object in found.objects() {
        let _ = writeln!(report, "  {object}");
    }
    Ok(())
}

fn complain(error: &anyhow::Error) {
    let _ = writeln!(stderr(), "error: {error:#}");
}
