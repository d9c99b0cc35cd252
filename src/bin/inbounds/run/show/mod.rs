//! `--draw`: tells the form of a model's outputs, and shows them on the photo.

mod boxes;
mod maps;

use anyhow::{Result, bail};
use image::{Rgb, RgbImage};
use inbounds::onnx::{Model, Outputs};

use super::shared::frame::Frame;
use super::shared::metadata::Metadata;
use super::shared::object::{self, Object};
use super::shared::yolo::{self, Filter};

/// A photo, and where it lies in the model's input.
pub struct Scene {
    pub photo: RgbImage,
    pub frame: Frame,
}

/// The picture, and a few words on what it shows.
pub fn show(
    mut scene: Scene,
    model: &Model,
    outputs: &Outputs,
    filter: &Filter,
) -> Result<(RgbImage, String)> {
    let metadata = Metadata::new(model.metadata());
    if let Some(list) = boxes::List::find(outputs) {
        let objects = list.objects(&mut scene, filter)?;
        let noun = if list.has_masks() { "boxes with masks" } else { "boxes" };
        return Ok(scene.with_objects(&objects, &metadata, noun, filter));
    }
    for (_, value) in outputs.iter().filter(|(_, value)| value.element_type().is_float()) {
        if value.shape().len() == 3 && maps::Grid::of(value, scene.frame.input).is_none() {
            let decoded = yolo::decode(&value.to_tensor(model.gpu())?, &metadata, filter)?;
            if let Some(objects) = decoded {
                return Ok(scene.with_objects(&objects, &metadata, "YOLO boxes", filter));
            }
        }
    }
    for (name, value) in outputs.iter() {
        if let Some(map) = maps::Map::read(value, scene.frame.input)? {
            let (picture, words) = map.draw(scene, &metadata);
            return Ok((picture, format!("{name} as {words}")));
        }
    }
    let described = outputs
        .iter()
        .map(|(name, value)| format!("{name:?}: {} {:?}", value.element_type(), value.shape()));
    bail!(
        "--draw knows no form for these outputs, so it wrote no picture: {}. It knows boxes with \
         their scores, YOLO's outputs, and maps of classes or probabilities",
        Vec::from_iter(described).join(", ")
    )
}

impl Scene {
    fn with_objects(
        self,
        objects: &[Object],
        metadata: &Metadata,
        noun: &str,
        filter: &Filter,
    ) -> (RgbImage, String) {
        let objects = Vec::from_iter(objects.iter().map(|object| object.in_photo(&self.frame)));
        let words = format!("{noun} that score above {}: {}", filter.min_score, objects.len());
        (object::picture(self.photo, &objects, metadata), words)
    }

    /// Tints the photo where it shows `grid`, whose cells cover the box `area` of the input.
    /// Only the photo's pixels in the box `within`, also of the input, are visited.
    fn tint(
        &mut self,
        [columns, rows]: [usize; 2],
        area: [f32; 4],
        within: [f32; 4],
        colour_of_cell: impl Fn(usize) -> Option<Rgb<u8>>,
    ) {
        let corners = |[x1, y1, x2, y2]: [f32; 4]| {
            [[x1, y1], [x2, y2]].map(|point| self.frame.in_photo(point))
        };
        let ([start, end], [first, last]) = (corners(area), corners(within));
        let cells = |axis: usize, count: usize| {
            let pixels = first[axis] as u32..(last[axis].ceil() as u32).min(self.frame.photo[axis]);
            let cell = |pixel: u32| {
                let along = (pixel as f32 + 0.5 - start[axis]) / (end[axis] - start[axis]);
                let cell = (along * count as f32) as usize;
                (along >= 0.0 && cell < count).then_some((pixel, cell))
            };
            Vec::from_iter(pixels.filter_map(cell))
        };
        let (across, down) = (cells(0, columns), cells(1, rows));
        for (y, row) in down {
            for &(x, column) in &across {
                if let Some(Rgb(colour)) = colour_of_cell(row * columns + column) {
                    let pixel = &mut self.photo[(x, y)].0;
                    *pixel = [0, 1, 2].map(|channel| pixel[channel].midpoint(colour[channel]));
                }
            }
        }
    }

    /// All of the model's input, as a box.
    fn whole(&self) -> [f32; 4] {
        [0.0, 0.0, self.frame.input[0] as f32, self.frame.input[1] as f32]
    }
}
