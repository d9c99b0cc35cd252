//! From a photo to a model's input: its size, and its place there.

use super::input::Input;
use super::metadata::Metadata;
use super::options::{InputSize, MAX_SIDE, bad_option};
use super::view::{Region, View};
use super::{Fit, Form, Normalization, OP, PredictorOptions, Source};
use crate::frame::{Frame, Layout, Letterbox, Levels, PixelFormat, Placement, Resizer};
use crate::{Error, Gpu, Result, Tensor};

/// The sides that torchvision and transformers give their detectors.
const SHORTEST_SIDE: usize = 800;
const LONGEST_SIDE: usize = 1333;
/// So that a false size in a model cannot take all memory.
const MAX_PIXELS: usize = 1 << 26;

/// The input's size where the model leaves it free.
#[derive(Clone, Copy)]
enum Sizing {
    Exact([usize; 2]),
    /// As large as fits in this, with the photo's proportions.
    Within([usize; 2]),
    /// The photo's own, up to [`LONGEST_SIDE`].
    Own,
    /// From [`SHORTEST_SIDE`] up to [`LONGEST_SIDE`].
    Detr,
}

/// How the makers of a form prepare photos.
struct Defaults {
    sizing: Sizing,
    fit: Fit,
    resizer: Resizer,
    is_imagenet: bool,
}

impl Defaults {
    fn of(form: Option<Form>, metadata: &Metadata) -> Self {
        use Form::*;
        use Resizer::*;
        let square = |side| Sizing::Exact(metadata.size.unwrap_or([side; 2]));
        let within = |side| Sizing::Within(metadata.size.unwrap_or([side; 2]));
        let own = metadata.size.map_or(Sizing::Own, Sizing::Within);
        let is_yolo = metadata.is_yolo();
        let (sizing, fit, resizer, is_imagenet) = match form {
            Some(Yolo | YoloOriented | YoloMasks | YoloKeypoints | YoloV5) => {
                (within(640), Fit::Letterbox, OpenCv, false)
            }
            Some(Yolox) => (square(640), Fit::Pad, OpenCv, false),
            Some(Detr | DeformableDetr) => (Sizing::Detr, Fit::Stretch, Pillow, true),
            Some(RtDetr) if is_yolo => (square(640), Fit::Stretch, OpenCv, false),
            Some(RtDetr) => (square(640), Fit::Stretch, Pillow, false),
            // A multiple of each of its sizes' windows.
            Some(RfDetr) => (square(672), Fit::Stretch, Torch, true),
            Some(Classifier) => (square(224), Fit::Crop, Pillow, !metadata.has_task("classify")),
            Some(Depth) if is_yolo => (square(640), Fit::Stretch, OpenCv, false),
            _ if is_yolo => (own, Fit::Letterbox, OpenCv, false),
            Some(ClassMap | Matte | Depth) => (own, Fit::Stretch, Pillow, true),
            Some(List) | None => (own, Fit::Stretch, Pillow, false),
        };
        Self { sizing, fit, resizer, is_imagenet }
    }
}

pub(super) struct Preparation {
    pub normalization: Normalization,
    pub fit: Fit,
    /// The input's height and width, where they do not follow the photo.
    sides: [Option<usize>; 2],
    sizing: Sizing,
    /// What a free side may grow to, beside a fixed one.
    longest: usize,
    multiple: usize,
    resizer: Resizer,
    /// How much of the photo's shorter side a crop keeps.
    kept: f64,
    /// The normalisation of each level, worked out in f64.
    table: Tensor,
}

impl Preparation {
    /// With no `form`, pixels only become fractions of 1.
    pub fn new(
        gpu: &Gpu,
        input: &Input,
        form: Option<Form>,
        metadata: &Metadata,
        options: &PredictorOptions,
    ) -> Result<Self> {
        let (usual, fixed) = (Defaults::of(form, metadata), input.layout.sides);
        let (sides, sizing) = match (options.size, usual.sizing) {
            (Some(InputSize::Exact(size)), sizing) => (size.map(Some), sizing),
            (Some(InputSize::LongestSide(side)), Sizing::Exact(_)) if fixed == [None; 2] => {
                ([Some(side); 2], usual.sizing)
            }
            (None, Sizing::Exact(size)) if fixed == [None; 2] => (size.map(Some), usual.sizing),
            (Some(InputSize::LongestSide(side)), _) => (fixed, Sizing::Within([side; 2])),
            (None, sizing) => (fixed, sizing),
        };
        let is_allowed = match options.size {
            Some(InputSize::LongestSide(side)) => match fixed {
                [Some(height), Some(width)] => height.max(width) == side,
                _ => fixed.into_iter().flatten().all(|own| own <= side),
            },
            _ => (0..2).all(|axis| fixed[axis].is_none() || fixed[axis] == sides[axis]),
        };
        if !is_allowed {
            let [height, width] = fixed.map(|side| side.map_or("any".into(), |n| n.to_string()));
            let message = format!("the model's width is {width} and its height {height}");
            return Err(bad_option(message + "; drop `--size`, or the option of that name"));
        }
        let fit = options.fit.unwrap_or(usual.fit);
        if fit == Fit::Crop && form.is_some_and(Form::is_map) {
            return Err(bad_option("a map covers the whole photo, so it cannot be cropped".into()));
        }
        // DETR takes any size, and a model with no batch axis is torchvision's, and pads by itself.
        let pads = matches!(usual.sizing, Sizing::Detr) || !input.layout.has_batch_axis;
        // The likes of MNIST and CIFAR are shown whole.
        let is_thumbnail = sides.into_iter().flatten().any(|side| side <= 64);
        let normalization = Normalization::new(input, form, usual.is_imagenet, options)?;
        Ok(Self {
            table: Tensor::from_slice(gpu, [3, 256], &normalization.table())?,
            multiple: options.multiple.unwrap_or(if pads { 1 } else { metadata.stride }),
            kept: if usual.fit == Fit::Crop && usual.is_imagenet && !is_thumbnail {
                0.875
            } else {
                1.0
            },
            longest: if let Some(InputSize::LongestSide(side)) = options.size {
                side
            } else {
                MAX_SIDE
            },
            resizer: usual.resizer,
            normalization,
            fit,
            sides,
            sizing,
        })
    }

    /// The input's height and width, if they are the same for every photo.
    pub fn size(&self) -> Option<[usize; 2]> {
        self.sides[0].zip(self.sides[1]).map(Into::into)
    }

    /// Where `region` of a `photo` of this size goes in the input.
    pub fn view(&self, photo: [usize; 2], mut region: Region) -> Result<View> {
        let Self { sides, fit, multiple, .. } = *self;
        let size = region.size;
        let scaled = match self.sizing {
            _ if sides != [None; 2] => fitted(size, sides.map(|side| side.unwrap_or(self.longest))),
            Sizing::Exact(bounds) | Sizing::Within(bounds) => fitted(size, bounds),
            Sizing::Own => fitted(size, size.map(|side| side.min(LONGEST_SIDE))),
            Sizing::Detr => detr_size(size),
        };
        let rounded = |side: usize| match fit {
            Fit::Letterbox | Fit::Pad => side.next_multiple_of(multiple),
            Fit::Stretch | Fit::Crop => ((side + multiple / 2) / multiple).max(1) * multiple,
        };
        let input = [0, 1].map(|axis| sides[axis].unwrap_or_else(|| rounded(scaled[axis])));
        check_input(input)?;
        let content = match fit {
            Fit::Stretch => input,
            Fit::Letterbox => scaled,
            // YOLOX rounds down.
            Fit::Pad => {
                let factor = factor(size, sides.map(|side| side.unwrap_or(self.longest)), f64::min);
                let down = |axis: usize| ((size[axis] as f64 * factor) as usize).max(1);
                [0, 1].map(|axis| down(axis).min(scaled[axis]))
            }
            Fit::Crop => self.covering(&mut region, input),
        };
        let origin = [0, 1].map(|axis| {
            let half = (input[axis] as f64 - content[axis] as f64) / 2.0;
            match fit {
                Fit::Pad => 0,
                Fit::Crop => half.round_ties_even() as isize,
                _ => half as isize,
            }
        });
        let placement = Placement::at(region.size, content, origin);
        Ok(View { photo, region, placement, input })
    }

    /// The size at which `region` covers `input`. Of a sliver, only the middle stays in the region.
    fn covering(&self, region: &mut Region, input: [usize; 2]) -> [usize; 2] {
        let least = input.map(|side| ((side as f64 / self.kept) as usize).min(MAX_SIDE));
        let factor = factor(region.size, least, f64::max);
        [0, 1].map(|axis| {
            let longest = ((MAX_SIDE as f64 / factor) as usize).max(1);
            let excess = region.size[axis].saturating_sub(longest);
            region.corner[axis] += excess / 2;
            region.size[axis] -= excess;
            ((region.size[axis] as f64 * factor + 1e-6) as usize).clamp(least[axis], MAX_SIDE)
        })
    }

    /// The `[1, 3, H, W]` that `view` shows of `source`.
    pub fn picture(&self, source: Source<'_>, view: &View) -> Result<Tensor> {
        let levels = Levels {
            table: &self.table,
            is_bgr: self.normalization.bgr,
            is_grey: self.normalization.mean.len() == 1,
            resizer: self.resizer,
        };
        place(self.table.gpu(), source, view, Letterbox::new(view.input), Some(levels))
    }
}

/// `view` of `source`, with the `levels`, or else as `options` normalise it.
pub(super) fn place(
    gpu: &Gpu,
    source: Source<'_>,
    view: &View,
    options: Letterbox,
    levels: Option<Levels<'_>>,
) -> Result<Tensor> {
    let Region { corner, size } = view.region;
    match source {
        Source::Frame(frame) => frame.crop(corner, size).place(OP, view.placement, options, levels),
        Source::Photo(photo) => {
            let stride = 3 * photo.size()[1];
            let layout = Layout::new(PixelFormat::Rgb, size).row_stride(stride);
            let bytes = &photo.pixels()[corner[0] * stride + 3 * corner[1]..];
            Frame::place_bytes(OP, gpu, (bytes, layout), view.placement, options, levels)
        }
    }
}

pub(super) fn check_input([height, width]: [usize; 2]) -> Result<()> {
    if height.max(width) <= MAX_SIDE && height * width <= MAX_PIXELS {
        return Ok(());
    }
    let message = format!(
        "the input would have {width}x{height} pixels, but may have {MAX_PIXELS}, and {MAX_SIDE} \
         a side"
    );
    Err(Error::TooLarge { op: OP, message })
}

/// Of the factors that take each side of `size` to that of `to`, the one that `choose` gives.
fn factor(size: [usize; 2], to: [usize; 2], choose: fn(f64, f64) -> f64) -> f64 {
    choose(to[0] as f64 / size[0] as f64, to[1] as f64 / size[1] as f64)
}

/// The largest size within `bounds` that has the proportions of `size`, rounded as Python does.
fn fitted(size: [usize; 2], bounds: [usize; 2]) -> [usize; 2] {
    let factor = factor(size, bounds, f64::min);
    size.map(|side| (side as f64 * factor).round_ties_even().max(1.0) as usize)
}

/// Rounded as in transformers, since DETR's results shift with a single row.
fn detr_size(size: [usize; 2]) -> [usize; 2] {
    let (short, long) = (size[0].min(size[1]) as f64, size[0].max(size[1]) as f64);
    let side = (LONGEST_SIDE as f64 * short / long).min(SHORTEST_SIDE as f64);
    let scaled = match side.round_ties_even().max(1.0) {
        rounded if rounded == short && long <= LONGEST_SIDE as f64 => [short, long],
        rounded => [rounded, side * long / short],
    };
    size.map(|own| scaled[usize::from(own as f64 != short)] as usize)
}
