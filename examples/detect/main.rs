//! Finds objects with YOLO11 or YOLO26, upright or oriented, exported to ONNX with or without NMS.
//!
//!     cargo run --release --features onnx --example detect -- yolo11n.onnx photo.jpg

#[path = "../common/draw.rs"]
#[allow(dead_code, reason = "other examples use the rest")]
mod draw;
mod frame;
mod metadata;
mod object;
#[path = "../common/output.rs"]
mod output;
#[path = "../common/photo.rs"]
#[allow(dead_code, reason = "other examples use the rest")]
mod photo;
#[cfg(test)]
mod tests;
mod yolo;

use std::io::{ErrorKind, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use image::RgbImage;
use inbounds::onnx::{Dim, Model};
use inbounds::{DType, Gpu, Tensor, ops};

use frame::Frame;
use metadata::Metadata;
use object::Object;
use output::PictureFile;
use yolo::Filter;

/// Finds objects in photos, with a YOLO model.
#[derive(Parser)]
#[command(name = "detect")]
struct Arguments {
    /// YOLO11 or YOLO26, as ultralytics exports it
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// JPEG or PNG files
    #[arg(value_name = "PHOTO", required = true)]
    photos: Vec<PathBuf>,
    /// Draw the boxes into DIR/NAME.boxes.png
    #[arg(long, value_name = "DIR", default_value = "detections")]
    out: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

struct Detector {
    model: Model,
    metadata: Metadata,
    /// A model that was exported for a larger batch gets copies of the photo.
    batch: u32,
    /// The input's width and height, where the model fixes them.
    sides: [Option<u32>; 2],
}

impl Detector {
    fn open(gpu: &Gpu, path: &Path) -> Result<Self> {
        let model = Model::open(gpu, path)?;
        let [input] = model.inputs() else { bail!("a YOLO model has one input; this does not") };
        let sizes = input.shape().unwrap_or_default().iter().map(|dim| match *dim {
            Dim::Fixed(size) => Some(size.try_into().unwrap_or(u32::MAX)),
            _ => None,
        });
        let [batch, None | Some(3), height, width] = Vec::from_iter(sizes)[..] else {
            bail!("the input is {input}, but YOLO's is [N, 3, H, W]; try `inbounds run --image`")
        };
        Ok(Self {
            metadata: Metadata::new(model.metadata()),
            model,
            batch: batch.unwrap_or(1),
            sides: [width, height],
        })
    }

    /// The objects, by falling score, in the photo's coordinates.
    fn detect(&self, photo: &RgbImage, filter: &Filter) -> Result<Vec<Object>> {
        let Self { model, metadata, batch, sides } = self;
        // Letterbox: the photo keeps its proportions, and a border fills the rest of the input.
        let (size, usual) = (photo.dimensions().into(), metadata.size.unwrap_or([640; 2]));
        let resized = frame::fitted(size, [0, 1].map(|axis| sides[axis].unwrap_or(usual[axis])));
        let side = |axis: usize| {
            sides[axis].unwrap_or_else(|| resized[axis].next_multiple_of(metadata.stride))
        };
        let frame = Frame::new(size, resized, [0, 1].map(side))?;

        let shape = [*batch, 3, side(1), side(0)].map(|size| size as usize);
        let (pixels, picture) = ([shape[2], shape[3], 3], frame.picture(photo));
        let image = Tensor::from_u8(model.gpu(), pixels, &picture, DType::F32)?;
        let image = ops::div(&ops::permute(&image, [2, 0, 1])?, 255)?;
        let outputs = model.run([(model.inputs()[0].name(), ops::broadcast_to(&image, shape)?)])?;

        let (name, output) = outputs.iter().next().context("the model has no output")?;
        let objects = yolo::decode(&output.to_tensor(model.gpu())?, metadata, filter)?;
        let objects = objects.with_context(|| {
            format!("the output {name:?} of {:?} does not hold YOLO's boxes", output.shape())
        })?;
        Ok(objects.into_iter().map(|object| object.in_photo(&frame)).collect())
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome =
        Gpu::new().map_err(Into::into).and_then(|gpu| run(&arguments, &gpu, &mut stdout()));
    outcome.inspect_err(complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments, gpu: &Gpu, report: &mut impl Write) -> Result<()> {
    let Arguments { model, photos, out, filter } = arguments;
    let detector = Detector::open(gpu, model)?;
    let mut process = |path: &Path, picture: &PictureFile| -> Result<()> {
        let photo = photo::open(path)?;
        let objects =
            detector.detect(&photo, filter).with_context(|| path.display().to_string())?;
        picture.save(&object::picture(photo, &objects, &detector.metadata))?;

        let (count, drawn) = (objects.len(), picture.path().display());
        print(report, &format!("{}: {count} found, drawn in {drawn}", path.display()))?;
        objects.iter().try_for_each(|Object { class, score, region }| {
            let numbers = Vec::from_iter(region.coordinates().iter().map(|at| format!("{at:.1}")));
            let name = detector.metadata.name(*class);
            print(report, &format!("  {}  {score:.3}  {name}", numbers.join(",")))
        })
    };
    let jobs = photos.iter().zip(output::picture_files(out, photos, ".boxes.png")?);
    let errors = jobs.filter_map(|(path, picture)| process(path, &picture).err());
    let failures = errors.inspect(complain).count();
    ensure!(failures == 0, "{failures} of {} photos failed", photos.len());
    Ok(())
}

/// Prints a line, with the control characters that a name may hold spelled out.
fn print(to: &mut impl Write, line: &str) -> Result<()> {
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    match writeln!(to, "{}", String::from_iter(line.chars().map(spell))) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot print"),
    }
}

fn complain(error: &anyhow::Error) {
    let _ = writeln!(stderr(), "error: {error:#}");
}
