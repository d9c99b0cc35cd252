//! Showing a prediction on its photo.

mod canvas;
mod labels;
mod text;

use canvas::COLOURS;
pub use canvas::Canvas;

use super::{Form, Mask, Object, Photo, Prediction, ValueMap};
use crate::{Error, Result};

/// The characters of a name that a label has room for.
const LONGEST_NAME: usize = 40;
/// Fainter keypoints are left out.
const SEEN: f32 = 0.5;
/// Between COCO's 17 keypoints of a person: the head, the arms, the trunk and the legs.
#[rustfmt::skip]
const LIMBS: [[usize; 2]; 16] = [
    [0, 1], [0, 2], [1, 3], [2, 4], [5, 7], [7, 9], [6, 8], [8, 10],
    [5, 6], [5, 11], [6, 12], [11, 12], [11, 13], [13, 15], [12, 14], [14, 16],
];
/// From the least value to the greatest. It grows lighter all the way.
const RAMP: [[f32; 3]; 4] =
    [[15.0, 10.0, 60.0], [140.0, 40.0, 130.0], [245.0, 125.0, 60.0], [255.0, 250.0, 190.0]];

impl Prediction {
    /// A copy of `photo` with what was found in it.
    ///
    /// Each class has one of twelve colours. In a class map, the larger of two classes keeps a
    /// colour that they would share, and class 0 is not tinted. A depth replaces the photo.
    /// Keypoints that score under 0.5 are left out.
    ///
    /// A label goes where [`Canvas::label`] says. If there is no such place it shrinks, loses its
    /// score, or is left out.
    pub fn draw(&self, photo: &Photo) -> Result<Photo> {
        if photo.size() != self.size {
            let message =
                format!("it was made from a photo of {:?}, not {:?}", self.size, photo.size());
            return Err(Error::Shape { op: "Prediction::draw", message });
        }
        if let (Form::Depth, Some(map)) = (self.form, &self.values) {
            return shaded(map);
        }
        let mut canvas = Canvas::new(photo)?;
        match self.form {
            Form::Classifier => {
                let lines = Vec::from_iter(self.objects.iter().map(|object| texts(object).0));
                canvas.caption(&lines, Canvas::color(0));
            }
            Form::Matte => self
                .objects
                .iter()
                .flat_map(Object::mask)
                .for_each(|mask| canvas.tint(mask, Canvas::color(0))),
            Form::ClassMap => draw_classes(&mut canvas, &self.objects),
            _ => draw_boxes(&mut canvas, &self.objects),
        }
        Ok(canvas.finish())
    }
}

/// A label with the score, and one without.
fn texts(object: &Object) -> (String, String) {
    let name = format!("{:.LONGEST_NAME$}", object.name);
    (format!("{name} {:.2}", object.score), name)
}

fn draw_boxes(canvas: &mut Canvas, objects: &[Object]) {
    // The best are drawn last, so that nothing hides them.
    for object in objects.iter().rev() {
        let (colour, points) = (Canvas::color(object.class), &object.keypoints);
        object.mask.iter().for_each(|mask| canvas.tint(mask, colour));
        match object.corners {
            Some(corners) => canvas.polygon(&corners, colour),
            None => canvas.rectangle(object.bounds, colour),
        }
        let seen = |at: usize| (points[at][2] >= SEEN).then(|| [points[at][0], points[at][1]]);
        for &[from, to] in LIMBS.iter().filter(|_| points.len() == 17) {
            if let Some((from, to)) = seen(from).zip(seen(to)) {
                canvas.line(from, to, canvas.stroke(), colour);
            }
        }
        (0..points.len())
            .filter_map(seen)
            .for_each(|point| canvas.dot(point, Canvas::color(object.class % COLOURS.len() + 1)));
    }
    for object in objects {
        // An oriented box has its label at its highest corner.
        let highest =
            object.corners.and_then(|all| all.into_iter().min_by(|a, b| a[1].total_cmp(&b[1])));
        let (around, (long, short)) =
            (highest.map_or(object.bounds, |[x, y]| [x, y, x, y]), texts(object));
        canvas.label_or(around, long, short, Canvas::color(object.class));
    }
}

fn draw_classes(canvas: &mut Canvas, objects: &[Object]) {
    let masks = objects
        .iter()
        .filter(|object| object.class != 0)
        .filter_map(|object| Some((object, object.mask()?)));
    let mut masks = Vec::from_iter(masks);
    masks.sort_by_cached_key(|(_, mask)| std::cmp::Reverse(mask.area()));
    let mut taken = Vec::new();
    for (object, mask) in masks {
        // There are few colours, so a class gives way to a larger one that has its own.
        let own = Canvas::color(object.class);
        let mut colours =
            (0..COLOURS.len()).map(|step| Canvas::color(object.class % COLOURS.len() + step));
        let colour = colours
            .find(|colour| !taken.contains(colour))
            .inspect(|&free| taken.push(free))
            .unwrap_or(own);
        let (name, [x, y]) = (texts(object).1, middle(mask));
        let share = 100.0 * mask.area() as f64 / (mask.size()[0] * mask.size()[1]) as f64;
        canvas.tint(mask, colour);
        canvas.label_or([x, y, x, y], format!("{name} ({share:.1}%)"), name, colour);
    }
}

/// A point well inside: the middle of its longest run.
fn middle(mask: &Mask) -> [f32; 2] {
    let longest = mask.columns().map(|(_, rows)| rows.len()).max().unwrap_or(0);
    let runs = Vec::from_iter(mask.columns().filter(|(_, rows)| rows.len() == longest));
    runs.get(runs.len() / 2)
        .map_or([0.0; 2], |(x, rows)| [*x as f32, rows.start.midpoint(rows.end) as f32])
}

fn shaded(map: &ValueMap) -> Result<Photo> {
    let mut pixels = crate::error::zeroed::<u8>("Prediction::draw", 3 * map.values.len())?;
    for (pixel, fraction) in pixels.as_chunks_mut::<3>().0.iter_mut().zip(map.fractions()) {
        let along = fraction * (RAMP.len() - 1) as f32;
        let step = (along as usize).min(RAMP.len() - 2);
        let (from, to, part) = (RAMP[step], RAMP[step + 1], along - step as f32);
        *pixel = [0, 1, 2].map(|at| (from[at] + (to[at] - from[at]) * part) as u8);
    }
    Photo::from_rgb(map.size, pixels)
}
