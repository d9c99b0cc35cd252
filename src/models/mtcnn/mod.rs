//! MTCNN's three stages that find faces: propose, refine and finish.
//!
//! Boxes count as in the authors' code: the first pixel is 1, and both corners are inside.

mod caffe;
mod draw;
mod networks;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;
use std::sync::RwLock;

use self::networks::{Network, O_NET, P_NET, R_NET};
use crate::ops::{self, Nms, Overlap};
use crate::vision::Photo;
use crate::{DType, Gpu, Result, Tensor};

/// P-Net sees windows of this side, this far apart.
const WINDOW: usize = 12;
const STRIDE: usize = 2;
const SMALLEST_FACE: f64 = 20.0;
const PYRAMID_STEP: f64 = 0.709;
/// The longest side of P-Net's input, and the most crops at once. They bound a photo's memory.
const TILE: usize = 1024;
const BATCH: usize = 256;

/// What [`Mtcnn`] finds, in the photo's pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Face {
    /// x1, y1, x2, y2. They may lie past the photo's edges.
    pub bounds: [f32; 4],
    /// From 0 to 1.
    pub score: f32,
    /// The eyes, the nose and the corners of the mouth, each as x, y.
    pub landmarks: [[f32; 2]; 5],
    /// How far the last network would move each edge, as a share of the box's side.
    offsets: [f32; 4],
}

impl Face {
    fn sides(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.bounds[axis + 2] - self.bounds[axis])
    }

    /// Its pixels as `resized_crops` counts them. There is at least one, whatever the offsets did.
    fn area(&self) -> [i32; 4] {
        let [x1, y1, x2, y2] = self.bounds.map(|edge| edge.clamp(-1e9, 1e9) as i32);
        [x1 - 1, y1 - 1, x2.max(x1), y2.max(y1)]
    }

    /// Applies the offsets. P-Net's are shares of x2 − x1, and the others' of one pixel `more`.
    fn regressed(self, more: f32) -> Self {
        let shift = |edge: usize| self.offsets[edge] * (self.sides()[edge % 2] + more);
        let bounds = std::array::from_fn(|edge| self.bounds[edge] + shift(edge));
        Self { bounds, offsets: [0.0; 4], ..self }
    }

    fn squared(self) -> Self {
        let ([x1, y1, x2, y2], [width, height]) = (self.bounds, self.sides());
        let [x, y, half] = [x1 + x2, y1 + y2, width.max(height)].map(|value| value / 2.0);
        Self { bounds: [x - half, y - half, x + half, y + half], ..self }
    }
}

/// Finds faces and their landmarks. Any number of threads may share it.
///
/// | Stage | Input | Keeps | NMS |
/// |---|---|---|---|
/// | P-Net | A pyramid from scale 0.6, in steps of 0.709, while the short side is at least 12 | p ≥ 0.6 | 0.5 in each level, then 0.7 |
/// | R-Net | 24×24 crops | p > 0.7 | 0.7 |
/// | O-Net | 48×48 crops | p > 0.7 | 0.7, over the smaller area |
///
/// So the smallest face is about 20 pixels across, and a photo with a shorter side has none. A crop
/// is black where it leaves the photo.
///
/// The networks, resizing, crops and NMS run on the device. The host applies the thresholds and
/// moves the boxes. A photo takes 12 bytes a pixel on the device. The rest is bounded, since P-Net
/// runs on tiles of 1024×1024, and the other two on 256 crops at a time.
pub struct Mtcnn {
    gpu: Gpu,
    p_net: Network,
    r_net: Network,
    o_net: Network,
    /// The device needs no lock. This lets a photo have all of its memory.
    device: RwLock<()>,
}

impl std::fmt::Debug for Mtcnn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mtcnn").finish_non_exhaustive()
    }
}

impl Mtcnn {
    /// Loads the authors' `det1.caffemodel`, `det2.caffemodel` and `det3.caffemodel` from `folder`.
    /// A file that is damaged, or is another of the three, gives an error that names it.
    ///
    /// They are in `code/codes/MTCNNv1/model` of
    /// <https://github.com/kpzhang93/MTCNN_face_detection_alignment>, under the MIT licence.
    pub fn open(gpu: &Gpu, folder: impl AsRef<Path>) -> Result<Self> {
        let open = |design| Network::open(gpu, folder.as_ref(), design);
        let (p_net, r_net, o_net) = (open(&P_NET)?, open(&R_NET)?, open(&O_NET)?);
        Ok(Self { gpu: gpu.clone(), p_net, r_net, o_net, device: RwLock::new(()) })
    }

    /// The faces in a photo, by falling score. If it runs out of memory beside other threads'
    /// photos, it waits for them and tries again alone.
    pub fn detect(&self, photo: &Photo) -> Result<Vec<Face>> {
        // In a forked child, the lock may be held for good.
        self.gpu.ensure_alive()?;
        let together = self.device.read();
        match self.cascade(photo) {
            Err(error) if error.is_memory_pressure() => {
                drop(together);
                let _alone = self.device.write();
                self.cascade(photo)
            }
            result => result,
        }
    }

    fn cascade(&self, photo: &Photo) -> Result<Vec<Face>> {
        let [height, width] = photo.size();
        let planes =
            (0..3).flat_map(|channel| photo.pixels().iter().skip(channel).step_by(3).copied());
        let image =
            Tensor::from_u8(&self.gpu, [3, height, width], &Vec::from_iter(planes), DType::F32)?;

        let faces = self.suppress_overlaps(self.propose(&image)?, Nms::new(0.7))?;
        let faces = faces.into_iter().map(|face| face.regressed(0.0).squared()).collect();

        let faces =
            self.suppress_overlaps(verify(&self.r_net, 24, &image, faces)?, Nms::new(0.7))?;
        let faces = faces.into_iter().map(|face| face.regressed(1.0).squared()).collect();

        let faces = verify(&self.o_net, 48, &image, faces)?;
        let faces = faces.into_iter().map(|face| face.regressed(1.0)).collect();
        self.suppress_overlaps(faces, Nms::new(0.7).overlap(Overlap::Smaller))
    }

    /// The windows that P-Net likes, at each level of the image's pyramid.
    fn propose(&self, image: &Tensor) -> Result<Vec<Face>> {
        let size = [image.shape()[2], image.shape()[1]];
        let mut scale = WINDOW as f64 / SMALLEST_FACE;
        let mut faces = Vec::new();
        while size[0].min(size[1]) as f64 * scale >= WINDOW as f64 {
            let [columns, rows] = size.map(|side| tiles(side, scale));
            let mut level = Vec::new();
            for y in &rows {
                for x in &columns {
                    level.extend(self.propose_in(image, scale, [x, y])?);
                }
            }
            faces.extend(self.suppress_overlaps(level, Nms::new(0.5))?);
            scale *= PYRAMID_STEP;
        }
        Ok(faces)
    }

    fn propose_in(&self, image: &Tensor, scale: f64, [x, y]: [&Tile; 2]) -> Result<Vec<Face>> {
        let area = [x.source.start, y.source.start, x.source.end, y.source.end];
        let size = [y.scaled.len(), x.scaled.len()];
        let tile = ops::resized_crops(image, &[area.map(|edge| edge as i32)], size)?;
        let heads = self.p_net.forward(tile)?;
        let (classes, offsets) = (heads[0].to_vec::<f32>()?, heads[1].to_vec::<f32>()?);
        let (cells, width) = (classes.len() / 2, heads[0].shape()[3]);
        let face = |cell: usize| {
            let left = x.scaled.start + STRIDE * (cell % width);
            let top = y.scaled.start + STRIDE * (cell / width);
            let bounds = [left + 1, top + 1, left + WINDOW, top + WINDOW];
            Face {
                bounds: bounds.map(|edge| (edge as f64 / scale).floor() as f32),
                score: classes[cells + cell],
                offsets: std::array::from_fn(|edge| offsets[edge * cells + cell]),
                ..Face::default()
            }
        };
        Ok((0..cells).filter(|cell| classes[cells + cell] >= 0.6).map(face).collect())
    }

    /// The faces that NMS keeps, by falling score.
    fn suppress_overlaps(&self, faces: Vec<Face>, options: Nms<'_>) -> Result<Vec<Face>> {
        let whole_pixels = |[x1, y1, x2, y2]: [f32; 4]| [x1, y1, x2 + 1.0, y2 + 1.0];
        let boxes: Vec<_> = faces.iter().flat_map(|face| whole_pixels(face.bounds)).collect();
        let scores: Vec<_> = faces.iter().map(|face| face.score).collect();
        let boxes = Tensor::from_slice(&self.gpu, [faces.len(), 4], &boxes)?;
        let scores = Tensor::from_slice(&self.gpu, [faces.len()], &scores)?;
        let keep = ops::nms(&boxes, &scores, options)?.to_vec::<i32>()?;
        Ok(keep.into_iter().map(|index| faces[index as usize]).collect())
    }
}

/// The faces that `network` confirms from crops of this `side`, with what it says of them.
fn verify(network: &Network, side: usize, image: &Tensor, faces: Vec<Face>) -> Result<Vec<Face>> {
    let mut confirmed = Vec::new();
    for batch in faces.chunks(BATCH) {
        let areas: Vec<_> = batch.iter().map(Face::area).collect();
        let heads = network.forward(ops::resized_crops(image, &areas, side)?)?;
        let heads = heads.iter().map(Tensor::to_vec).collect::<Result<Vec<Vec<f32>>>>()?;
        for (row, mut face) in batch.iter().copied().enumerate() {
            face.score = heads[0][2 * row + 1];
            face.offsets = std::array::from_fn(|edge| heads[1][4 * row + edge]);
            if let Some(shares) = heads.get(2) {
                let place = |point: usize, axis: usize| {
                    let share = shares[10 * row + 5 * axis + point];
                    face.bounds[axis] - 1.0 + share * (face.sides()[axis] + 1.0)
                };
                face.landmarks = std::array::from_fn(|point| [place(point, 0), place(point, 1)]);
            }
            confirmed.extend((face.score > 0.7).then_some(face));
        }
    }
    Ok(confirmed)
}

/// A part of one side of a pyramid's level, and the photo's pixels that it is made from.
struct Tile {
    scaled: Range<usize>,
    source: Range<usize>,
}

/// Cuts a side of the photo, once scaled, so that each of P-Net's windows is in exactly one tile.
fn tiles(side: usize, scale: f64) -> Vec<Tile> {
    let (len, overlap) = ((side as f64 * scale).ceil() as usize, WINDOW - STRIDE);
    let source = |edge: usize| (edge as f64 * side as f64 / len as f64).round() as usize;
    let tile = |start: usize| {
        let end = len.min(start + TILE);
        Tile { scaled: start..end, source: source(start)..source(end) }
    };
    (0..len - overlap).step_by(TILE - overlap).map(tile).collect()
}
