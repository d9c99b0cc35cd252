//! Cropping and resizing an image by area.

use super::Size2d;
use super::window_teams::WindowTeams;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::{DType, Result, Tensor};

const OP: &str = "resized_crops";
/// The shader multiplies two numbers up to an output's side in 32 bits.
const MAX_SIDE: usize = 65_535;
/// The channels of one invocation, which holds them as a vector.
const CHANNELS: usize = 4;

pub(super) fn crops_kernel() -> Kernel {
    Kernel::new("crops")
}

/// The boxes along the rows or the columns.
struct Side {
    /// The first cell of each box, and its length.
    extents: Vec<(i64, i64)>,
    bins: i64,
    cells: usize,
}

impl Side {
    fn of(&self, crops: Span) -> impl Iterator<Item = (i64, i64)> {
        self.extents[crops.start..crops.end].iter().copied()
    }

    /// The cells of `part` from the first to the last that these `taps` of these `bins` read.
    fn touched(&self, crops: Span, bins: Span, taps: Span, part: Span) -> Span {
        let origin = |(first, len), bin: usize| i64::max(first + bin as i64 * len / self.bins, 0);
        let start = |extent| origin(extent, bins.start) + taps.start as i64;
        let end = |extent @ (first, len)| {
            let bins_end = first + (bins.end as i64 * len + self.bins - 1) / self.bins;
            (origin(extent, bins.end - 1) + taps.end as i64).min(bins_end)
        };
        let start = self.of(crops).map(start).min().unwrap_or(0).max(part.start as i64);
        Span::clipped(start, self.of(crops).map(end).max().unwrap_or(0), part.end)
    }

    /// For each of `crops`, the most of these `taps` that one bin has in `part`.
    fn taps(&self, crops: Span, taps: Span, part: Span) -> impl Iterator<Item = usize> {
        self.of(crops).map(move |(_, len)| {
            let longest = (len / self.bins + 2).min(len) as usize;
            Span::new(taps.start, taps.end.min(longest)).len().min(part.len())
        })
    }

    /// Its parallel axis, and its two summed ones: for long bins, and for a large image.
    fn axes(&self, [bins, taps, cells]: [&'static str; 3]) -> [Axis; 3] {
        let (all, image) = (Span::all(self.extents.len()), Span::all(self.cells));
        [
            Axis::parallel(bins, self.bins as usize),
            Axis::summed(taps, self.taps(all, image, image).max().unwrap_or(0)),
            Axis::summed(cells, self.touched(all, Span::all(self.bins as usize), image, image)),
        ]
    }

    /// The cells in a bin, as the mean over the boxes.
    fn usual_bin(&self) -> usize {
        let cells = self.extents.iter().map(|&(_, len)| (len / self.bins) as usize);
        cells.map(|cells| cells.min(self.cells)).sum::<usize>() / self.extents.len().max(1)
    }

    /// Its half of a `Crop` in the shader.
    fn words(&self, crop: usize) -> [u32; 4] {
        let (first, len) = self.extents[crop];
        [first, len / self.bins, len % self.bins, 0].map(|value| value as u32)
    }
}

fn cost([y, x]: &[Side; 2], teams: WindowTeams, tile: [Span; 8]) -> Cost {
    let [channels, crops, bin_rows, bin_columns, tap_rows, tap_columns, rows, columns] = tile;
    let (down, across) = (|| y.taps(crops, tap_rows, rows), || x.taps(crops, tap_columns, columns));
    let reads = down().zip(across()).map(|taps| Cost::product(teams.share(taps.into())) + 2);
    let mean_reads = reads.fold(0, u64::saturating_add).div_ceil(crops.len().max(1) as u64);
    let [down, across] = teams.share([down().max(), across().max()].map(|most| most.unwrap_or(0)));
    let steps = Cost::product([down, across + 2]) + CHANNELS as u64 + 2;

    let groups = channels.len().div_ceil(CHANNELS);
    let bins = Cost::product([crops.len(), groups, bin_rows.len(), bin_columns.len()]);
    teams.cost(bins, mean_reads * CHANNELS as u64, steps).summing((down + across) as u64)
}

/// Each of `boxes` cut from `image` `[C, H, W]` and resized by area, as `[K, C, height, width]`.
///
/// A box is x1, y1, x2, y2 in whole pixels, with x2 and y2 just outside it. So `[0, 0, W, H]`
/// resizes the whole image. What lies outside the image is zeros, and an empty box is an error. An
/// output is the mean of the pixels that it touches, as in PyTorch's `interpolate(mode="area")`.
/// Each side of `size` is from 1 to 65,535.
///
/// The boxes are on the host, so the time depends on their area and not on the image's. A backward
/// pass that reaches it is an error. For a gradient, or for boxes that are already on the device,
/// use [`roi_align`](super::roi_align).
///
#[doc = example!(
    "let image = Tensor::from_slice(&gpu, [1, 1, 2], &[2.0f32, 6.0])?;",
    "let crops = ops::resized_crops(&image, &[[0, 0, 2, 1], [-1, 0, 1, 1]], 1)?;",
    "assert_eq!(crops.to_vec::<f32>()?, [4.0, 1.0]);",
)]
pub fn resized_crops(
    image: &Tensor,
    boxes: &[[i32; 4]],
    size: impl Into<Size2d>,
) -> Result<Tensor> {
    let (call, Size2d(size)) = (Call::new(OP, image.gpu()), size.into());
    let dims @ [channels, ..] = call.dims("image", image, ["C", "H", "W"])?;
    if size.contains(&0) {
        return Err(
            call.bad_argument(format!("size is {size:?}, but each side must be at least 1"))
        );
    }
    if size.iter().any(|&side| side > MAX_SIDE) {
        return Err(call.too_large(format!(
            "size {size:?} is past the limit of {MAX_SIDE} a side; use a smaller one"
        )));
    }
    if let Some(index) = boxes.iter().position(|[x1, y1, x2, y2]| x2 <= x1 || y2 <= y1) {
        return Err(call.bad_argument(format!(
            "box {index} is {:?}, but must have x1 < x2 and y1 < y2",
            boxes[index]
        )));
    }
    let shape = [boxes.len(), channels, size[0], size[1]];
    let output = call.output(&shape, DType::F32)?;
    let sides @ [y, x] = &[0, 1].map(|axis| {
        let edges =
            boxes.iter().map(|corners| [corners[1 - axis], corners[3 - axis]].map(i64::from));
        let extents = edges.map(|[first, end]| (first, end - first)).collect();
        Side { extents, bins: size[axis] as i64, cells: dims[1 + axis] }
    });
    let halves = (0..boxes.len()).flat_map(|crop| y.words(crop).into_iter().zip(x.words(crop)));
    let table: Vec<[u32; 2]> = halves.map(Into::into).collect();
    let table = call.upload(bytemuck::cast_slice(&table))?;

    let [bin_rows, tap_rows, rows] = y.axes(["bin_rows", "tap_rows", "rows"]);
    let [bin_columns, tap_columns, columns] = x.axes(["bin_columns", "tap_columns", "columns"]);
    let (planes, crops) = (Axis::parallel("channels", channels), Axis::parallel("crops", shape[0]));
    let axes = [planes, crops, bin_rows, bin_columns, tap_rows, tap_columns, rows, columns];
    let bin = [y.usual_bin(), x.usual_bin()];
    let teams = WindowTeams::new(call, bin, size[1], bin[1]);
    teams
        .job(call, crops_kernel(), axes)
        .param("size", size)
        .read("image", image.storage(), dims, |tile| {
            let [planes, crops, bin_rows, bin_columns, down, across, rows, columns] = tile;
            let rows = y.touched(crops, bin_rows, down, rows);
            [planes, rows, x.touched(crops, bin_columns, across, columns)]
        })
        .read("boxes", &table, [boxes.len()], |tile| [tile[1]])
        .write("output", output.storage(), shape, |[planes, crops, down, across, ..]| {
            [crops, planes, down, across]
        })
        .run(|tile| cost(sides, teams, tile))?;
    Ok(output.with_rule([Some(image)], |gradient, _| {
        Err(Call::new(OP, gradient.gpu())
            .bad_argument("it has no gradient; crop a `detached` image, or use `roi_align`"))
    }))
}
