//! Names what is in each box of a photo. ResNet-18's trunk runs once over the whole photo; then
//! each box is pooled from its features to 14×14, and classified by the rest of the network.
//!
//!     cargo run --release --example classify_regions -- photo.jpg --box 40,30,260,200
//!
//! Each line has the box, then the likeliest of ImageNet's 1,000 classes and its probability. With
//! no arguments, it takes a built-in photo and two boxes, and prints what PyTorch gives for them:
//!
//!     355,0,470,285       class 812  space shuttle 0.939
//!     275,340,510,511     class 560  football helmet 0.972
//!
//! `cargo test --example classify_regions -- --ignored` downloads the weights and checks those.
//! `scripts/demo.sh` takes the same arguments, and installs a software driver if there is no
//! adapter.

/// As `eprintln!`, which would panic on a closed pipe.
macro_rules! notice {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}

mod boxes;
mod model;
mod photo;
mod proposals;
mod scene;
#[cfg(test)]
mod tests;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use image::RgbImage;
use inbounds::Gpu;
use inbounds::vision::{Canvas, Photo, PictureFile};

use boxes::Corners;
use scene::{Pooling, Region, Scene};

const ASTRONAUT: &[u8] = include_bytes!("../assets/astronaut.png");
const ASTRONAUT_BOXES: [Corners; 2] = [[355.0, 0.0, 470.0, 285.0], [275.0, 340.0, 510.0, 511.0]];

const DETAILS: &str = "\
A box that reaches outside the photo is clipped, with a notice. One that is inverted, empty, not
finite or wholly outside is an error.

With no box, it scores a few hundred windows roughly, and classifies the best 16 properly. It shows
those with a probability of at least 0.5, or else the likeliest. The network is a classifier, not a
detector. So the boxes are loose, the smallest is a third of the photo's width and height, and
things with no ImageNet class, such as people, get a wrong name.

The network sees a photo of over 1024x1024 pixels shrunk to the area of 640x480, and no side longer
than 4096. It sees one with both sides under 224 enlarged. Boxes stay in the photo's own pixels.

The exit status is 1 after an error, and 2 if the arguments cannot be parsed.";

/// Names what is in each box of a photo, with ResNet-18, and draws the labelled boxes.
#[derive(Parser)]
#[command(name = "classify_regions", after_long_help = DETAILS)]
struct Arguments {
    /// A JPEG, PNG, WebP, BMP or TIFF [default: a photo of an astronaut, with two boxes]
    photo: Option<PathBuf>,

    /// A box in the upright photo's pixels; repeat it for more [default: propose some]
    #[arg(long = "box", value_name = "x1,y1,x2,y2")]
    #[arg(value_parser = boxes::parse, allow_hyphen_values = true)]
    boxes: Vec<Corners>,

    /// How a box is pooled from the features
    #[arg(long, value_enum, default_value = "align")]
    roi: Pooling,

    /// ResNet-18 as safetensors, with torchvision's or timm's names [default: download
    /// timm/resnet18.a1_in1k once]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,

    /// Where to draw, as a JPEG if it ends in .jpg [default: NAME.regions.png in the current
    /// folder]
    #[arg(long, value_name = "PNG")]
    out: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(&Arguments::parse(), &mut std::io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            notice!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments, stdout: &mut impl Write) -> Result<()> {
    // Whatever can be wrong with the arguments is found before the download and the work.
    let picture_file = arguments.picture_file()?;
    let (photo, boxes) = arguments.photo_and_boxes()?;
    let gpu = Gpu::new()?;
    let network = model::ResNet18::load(&gpu, arguments.weights.as_deref())?;

    let scene = Scene::new(&gpu, &network, &photo, arguments.roi)?;
    let regions =
        if boxes.is_empty() { proposals::find(&scene)? } else { scene.classify(&boxes)? };

    match print(&regions, stdout) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        printed => printed.context("cannot write to standard output")?,
    }
    let mut canvas = Canvas::new(&photo::from_image(photo)?)?;
    for (index, region) in regions.iter().enumerate() {
        canvas.rectangle(region.corners, Canvas::color(index));
        canvas.label(region.corners, &label(region), Canvas::color(index));
    }
    picture_file.save(&canvas.finish())?;
    notice!("drew the boxes into {}", picture_file.path().display());
    Ok(())
}

impl Arguments {
    fn picture_file(&self) -> Result<PictureFile> {
        let path = self.out.clone().unwrap_or_else(|| {
            let stem = self.photo.as_ref().and_then(|photo| photo.file_stem());
            let mut name = stem.unwrap_or("astronaut".as_ref()).to_owned();
            name.push(".regions.png");
            name.into()
        });
        let inputs: Vec<_> = self.photo.iter().chain(&self.weights).collect();
        PictureFile::new(&path, &inputs).context("choose another --out")
    }

    fn photo_and_boxes(&self) -> Result<(RgbImage, Vec<Corners>)> {
        let astronaut = || Photo::from_bytes(ASTRONAUT).map(photo::to_image);
        let (photo, boxes) = match &self.photo {
            Some(path) => (photo::open(path)?, &self.boxes[..]),
            None if self.boxes.is_empty() => (astronaut()?, &ASTRONAUT_BOXES[..]),
            None => (astronaut()?, &self.boxes[..]),
        };
        let boxes = boxes.iter().map(|&corners| boxes::clip(corners, photo.dimensions()));
        let boxes = boxes.collect::<Result<_>>()?;
        Ok((photo, boxes))
    }
}

fn label(region: &Region) -> String {
    format!("{} {:.3}", model::class_name(region.class), region.probability)
}

fn print(regions: &[Region], stdout: &mut impl Write) -> std::io::Result<()> {
    regions.iter().try_for_each(|region| {
        let corners = boxes::text(region.corners);
        writeln!(stdout, "{corners:<19} class {:<3}  {}", region.class, label(region))
    })
}
