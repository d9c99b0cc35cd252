//! `inbounds run`: runs an ONNX model.

mod show;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use crate::files::{Reader, Writable};
use crate::onnx::{Model, ModelOptions, Outputs, Value, read_values};
use crate::ops::RotatedOverlap;
use crate::vision::PictureFile;
use crate::vision::steps::Scene;
use crate::{Error, Gpu, Profile};
use anyhow::{Context, Result, ensure};

use crate::cli::console::{plain, print_notice, say};
use crate::cli::device::DeviceOptions;
use crate::cli::photo_flags::{Decoding, Preparation};
use crate::cli::result_file;

/// The elements of each output that are printed.
const SHOWN: usize = 6;
const OVERLAP_HELP: &str = "How NMS compares oriented boxes: union, their exact IoU, or gaussian, as \
                            ultralytics does [default: union]";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").args(["inputs", "image"]).required(true))]
#[command(mut_arg("rotated_overlap", |flag| flag.help(OVERLAP_HELP)))]
pub struct Arguments {
    /// An ONNX model of opset 7 or later
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// A tensor for each of the model's inputs, under its name and of its type. One for an input
    /// that has a default overrides that
    #[arg(long, value_name = "FILE.safetensors", conflicts_with = "preparation")]
    inputs: Option<PathBuf>,
    /// Compute only these outputs, or inner values whose types the model declares
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    outputs: Option<Vec<String>>,
    /// A photo for the model's input. Unless options say otherwise, it is letterboxed for YOLO and
    /// stretched for others, at its own size up to 1333, as RGB from 0 to 1
    #[arg(long, value_name = "PHOTO")]
    image: Option<PathBuf>,
    /// Write the outputs here, under their names and of their types
    #[arg(long, value_name = "FILE.safetensors")]
    out: Option<PathBuf>,
    /// Draw the boxes or masks that the model finds on the photo, and save that here
    #[arg(long, value_name = "PNG")]
    draw: Option<PathBuf>,
    /// After the first run, time this many more, from inputs on the host to outputs on the host
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Run once more, and print the device's time in each operator and kernel
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten, next_help_heading = "Options of --image")]
    preparation: Preparation,
    #[command(flatten, next_help_heading = "Options of --draw")]
    decoding: Decoding,
    /// The same as --rotated-overlap gaussian
    #[arg(long, hide = true, conflicts_with = "rotated_overlap")]
    gaussian: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let picture_file = check_targets(arguments)?;
    let mut inputs = match &arguments.inputs {
        Some(path) => read_values("--inputs", &Reader::open("--inputs", path)?)?,
        None => Vec::new(),
    };
    let photo =
        arguments.image.as_ref().map(|path| arguments.preparation.open(path)).transpose()?;
    let overlap = if arguments.gaussian { RotatedOverlap::Gaussian } else { RotatedOverlap::Union };
    let overlap = arguments.decoding.rotated_overlap.unwrap_or(overlap);
    let choices = arguments.preparation.options(&arguments.decoding).rotated_overlap(overlap);
    let gpu = arguments.device.open()?;
    let options = ModelOptions::new().overridable(inputs.iter().map(|(name, _)| name));
    let options = arguments.outputs.iter().fold(options, ModelOptions::outputs);
    let model = Model::open_with(&gpu, &arguments.model, &options)?;
    let mut scene = None;
    if let Some(photo) = photo {
        let [height, width] = photo.size();
        let (own, values) =
            Scene::prepare(&model, photo, &choices).map_err(|error| match error {
                Error::Unsupported { message, .. } => anyhow::anyhow!("{message}; use --inputs"),
                other => plain(other),
            })?;
        let ([down, across], (name, value)) = (own.resized(), &values[0]);
        let given = format!("{name}: {} {:?}", value.element_type(), value.shape());
        say!("input {given} holds the {width}x{height} photo at {across}x{down}")?;
        inputs.extend(values);
        scene = Some(own);
    }
    let run = || model.run(inputs.iter().map(|(name, value)| (name, value)));

    let outputs = run()?;
    for (name, value) in outputs.iter() {
        say!("{name}: {}", summary(value)?)?;
    }
    if let Some(out) = &arguments.out {
        result_file::write(out, outputs.iter())?;
        if out
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("json") || end.eq_ignore_ascii_case("csv"))
        {
            print_notice(&format!(
                "{} holds safetensors, whatever its name says; for the objects in a photo's \
                 pixels, use `inbounds predict --json` or `--csv`",
                out.display()
            ));
        }
    }
    // If there is nothing to draw, the rest is still done.
    let drawn = picture_file.map_or(Ok(()), |file| {
        let scene = scene.map_or_else(|| scene_of(&gpu, &inputs), Ok)?;
        let prediction = show::decode(&scene, &model, &outputs, &choices)?;
        file.save(&prediction.draw(&scene.photo)?)?;
        let words = show::words(&prediction, &scene.photo, arguments.decoding.min_score);
        say!("{} shows {words}", file.path().display())
    });
    drop(outputs);

    if let Some(repeats) = arguments.repeat {
        let timed = |_| {
            let start = Instant::now();
            read_back(&run()?).map(|()| start.elapsed().as_secs_f64() * 1e3)
        };
        let mut times = (0..repeats).map(timed).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        let median = (times[times.len() / 2] + times[(times.len() - 1) / 2]) / 2.0;
        let (fastest, adapter) = (times[0], &gpu.adapter().name);
        say!("median of {repeats} runs: {median:.2} ms, fastest {fastest:.2} ms, on {adapter}")?;
    }
    if arguments.profile {
        let (outputs, profile) = gpu.profile(run);
        read_back(&outputs?)?;
        profile.to_string().lines().try_for_each(|line| say!("{line}"))?;
        say!("{}", launches(&profile))?;
    }
    drawn.map(|()| ExitCode::SUCCESS)
}

/// The second count is the same however a device's limits and methods divide a convolution.
///
/// For a card's count on any device, build with `internals` and set `INBOUNDS_TEST_POLICY=card`.
fn launches(profile: &Profile) -> String {
    let (mut all, mut others, mut convolutions) = (0, 0, 0);
    for call in profile.calls() {
        let is_convolution = ["conv2d", "conv_transpose2d"].contains(&call.op);
        convolutions += usize::from(is_convolution);
        for kernel in &call.kernels {
            all += kernel.launches;
            if !(is_convolution && kernel.name.starts_with("conv/")) {
                others += kernel.launches;
            }
        }
    }
    let counted = others + convolutions;
    format!("launches: {all}, or {counted} with one for each convolution ({convolutions})")
}

/// Checks that `--out` and `--draw` would destroy nothing, and gives the latter's file.
fn check_targets(arguments: &Arguments) -> Result<Option<PictureFile>> {
    let Arguments { model, inputs, image, out, draw, .. } = arguments;
    let sources = Vec::from_iter(inputs.iter().chain(image).chain([model]));
    if let Some(out) = out {
        result_file::check_replaceable(out)?;
        let is_out = |other: &PathBuf| real_path(other) == real_path(out);
        ensure!(!sources.iter().copied().any(is_out), "--out would overwrite the inputs");
        ensure!(!draw.iter().any(is_out), "--out and --draw name the same file");
    }
    Ok(draw.as_deref().map(|path| PictureFile::new(path, &sources)).transpose()?)
}

/// With links followed, as far as the path exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_real_folder).unwrap_or(path)
}

/// With no photo, the largest input that looks like one stands in.
fn scene_of(gpu: &Gpu, inputs: &[(String, Value)]) -> Result<Scene> {
    let scenes = inputs.iter().filter_map(|(_, value)| Scene::in_input(gpu, value).transpose());
    (scenes.collect::<crate::Result<Vec<_>>>()?.into_iter())
        .max_by_key(|scene| scene.photo.pixels().len())
        .context("--draw has nothing to draw on, since no input has the shape of a photo")
}

/// Brings every output to the host.
fn read_back(outputs: &Outputs) -> Result<()> {
    Ok(outputs.iter().try_for_each(|(_, value)| value.bytes("run").map(drop))?)
}

/// The type, the shape and the first elements.
fn summary(value: &Value) -> Result<String> {
    fn first<T: std::fmt::Debug>(all: Vec<T>) -> Vec<String> {
        all.iter().take(SHOWN).map(|element| format!("{element:?}")).collect()
    }
    let mut shown = match value.element_type().is_float() {
        true => first(value.to_vec::<f32>()?),
        false => first(value.to_vec::<i64>()?),
    };
    shown.extend((value.len() > SHOWN).then(|| "...".into()));
    Ok(format!("{} {:?} = [{}]", value.element_type(), value.shape(), shown.join(", ")))
}
