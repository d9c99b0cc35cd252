//! The truth beside the prediction.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use super::scores::Found;
use crate::Result;
use crate::data::masks::voc_colour;
use crate::data::outline::Outline;
use crate::data::{Annotation, Class};
use crate::vision::{Canvas, Photo};

/// A photo is enlarged or shrunk to a longer side within these.
const PANEL_SIDES: [usize; 2] = [384, 1024];
const GAP: u32 = 4;
const CAPTION: u32 = 20;
/// Fainter boxes are left out.
const SHOWN_SCORE: f32 = 0.5;

pub fn of_boxes(
    photo: Photo,
    truth: &[Annotation],
    found: &[Found],
    classes: &[Class],
) -> Result<Photo> {
    let (own, panel) = (photo.size(), Photo::from_image(panel(photo))?);
    let factors = [1, 0].map(|axis| panel.size()[axis] as f64 / own[axis] as f64);
    let draw =
        |objects: &mut dyn Iterator<Item = (usize, Outline, Option<f32>)>| -> Result<RgbImage> {
            let mut canvas = Canvas::new(&panel)?;
            for (class, outline, score) in objects {
                let (outline, colour, name) =
                    (outline.scaled(factors), Canvas::color(class), &classes[class].name);
                let (corners, bounds) = (
                    outline.corners().map(|point| point.map(|at| at as f32)),
                    outline.hull().map(|at| at as f32),
                );
                if outline.degrees == 0.0 {
                    canvas.rectangle(bounds, colour)
                } else {
                    canvas.polygon(&corners, colour)
                }
                canvas.label(
                    bounds,
                    &score.map_or(format!("{name:.40}"), |score| format!("{name:.40} {score:.2}")),
                    colour,
                );
            }
            Ok(canvas.finish().into_image())
        };
    let shown = found.iter().filter(|found| found.score >= SHOWN_SCORE);
    sheet(&[
        ("truth", draw(&mut truth.iter().map(|object| (object.class, object.outline, None)))?),
        (
            "prediction",
            draw(&mut shown.map(|found| (found.class, found.outline, Some(found.score))))?,
        ),
    ])
}

/// Labels have Pascal VOC's colours.
pub fn of_maps(photo: Photo, truth: &[u8], predicted: &[u8]) -> Result<Photo> {
    let ([rows, columns], panel) = (photo.size(), panel(photo));
    let (palette, (width, height)) =
        (Vec::from_iter((0..=255).map(voc_colour)), panel.dimensions());
    let painted = |map: &[u8]| {
        RgbImage::from_fn(width, height, |x, y| {
            let (row, column) =
                (y as usize * rows / height as usize, x as usize * columns / width as usize);
            Rgb(palette[usize::from(map[row * columns + column])])
        })
    };
    let (truth, predicted) = (painted(truth), painted(predicted));
    sheet(&[("photo", panel), ("truth", truth), ("prediction", predicted)])
}

fn panel(photo: Photo) -> RgbImage {
    let longer = photo.size()[0].max(photo.size()[1]);
    let wanted = longer.clamp(PANEL_SIDES[0], PANEL_SIDES[1]);
    let [height, width] = photo.size().map(|side| (side * wanted).div_ceil(longer) as u32);
    imageops::resize(&photo.into_image(), width, height, FilterType::Triangle)
}

/// Panels of one size, side by side under their captions.
fn sheet(panels: &[(&str, RgbImage)]) -> Result<Photo> {
    let (width, height) = panels[0].1.dimensions();
    // A narrow photo still leaves room for the captions.
    let pitch = width.max(4 * CAPTION) + GAP;
    let mut sheet =
        RgbImage::from_pixel(panels.len() as u32 * pitch - GAP, CAPTION + height, Rgb([255; 3]));
    for (index, (_, panel)) in (0..).zip(panels) {
        imageops::replace(&mut sheet, panel, i64::from(index * pitch), CAPTION.into());
    }
    let mut canvas = Canvas::new(&Photo::from_image(sheet)?)?;
    (0..)
        .zip(panels)
        .for_each(|(index, (caption, _))| canvas.text([(index * pitch) as f32, 0.0], 0.0, caption));
    Ok(canvas.finish())
}
