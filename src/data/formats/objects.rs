//! From labels as they were stated to a photo's objects.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Entry, Label, Labels, Shape};
use crate::data::files::Files;
use crate::data::masks::IGNORED;
use crate::data::masks::paint::Region;
use crate::data::oddities::{self, Oddities};
use crate::data::outline::Outline;
use crate::data::sample::Source;
use crate::data::{Annotation, Class, Sample, Task, classes, name_key};

/// `sizes` are those of the entries' photos.
pub fn samples(
    files: &Files,
    Labels { declared, entries }: Labels,
    sizes: &[[usize; 2]],
    task: Option<Task>,
    oddities: &mut Oddities,
) -> Result<(Task, Vec<Class>, Vec<Sample>)> {
    let all = || entries.iter().flat_map(|entry| &entry.labels);
    let has = |shape: Shape| {
        all().any(|label| label.shape == shape && label.bounds[0] != label.bounds[2])
    };
    let task =
        task.unwrap_or_else(|| match [Shape::Box, Shape::Oriented, Shape::Polygon].map(has) {
            [_, true, _] => Task::OrientedBoxes,
            [false, _, true] => Task::ClassMaps,
            _ => Task::Boxes,
        });
    let (mut classes, class_of) =
        classes::merge(&declared, all().map(|label| &label.class), oddities)?;
    let mut shift = 0;
    if task == Task::ClassMaps {
        let has_regions = all().any(|label| !label.regions.is_empty());
        ensure!(
            has_regions,
            "the model needs class maps, but the labels have no polygons or masks"
        );
        let used: HashSet<_> = all().map(|label| class_of[&label.class]).collect();
        shift = number_for_maps(&mut classes, &used)?;
    }

    let mut samples = Vec::with_capacity(entries.len());
    for (entry, &size) in entries.into_iter().zip(sizes) {
        let Entry { photo, file, size: stated, is_relative, has_extras, labels } = entry;
        let (path, [height, width]) = (files.photos[photo].clone(), size.map(|side| side as f64));
        // COCO's one file would not tell which photo is meant.
        let named = file
            .filter(|file| file.file_stem() == path.file_stem())
            .unwrap_or(path.as_path().into());
        let mut note = |kind, is_so: bool| {
            if is_so {
                oddities.add_file(kind, &named);
            }
            is_so
        };
        note(oddities::EXTRA_NUMBERS, has_extras);
        note(oddities::WRONG_SIZE, stated.is_some_and(|stated| stated != [width, height]));
        let (mut annotations, mut unusable) = (Vec::with_capacity(labels.len()), Vec::new());
        let (mut regions, mut seen) = (Vec::new(), HashSet::new());
        for mut label in labels {
            if is_relative {
                label.scale([width, height]);
            }
            let [a, b, c, d] = label.bounds;
            note(oddities::SWAPPED, a > c || b > d);
            let bounds @ [x1, y1, x2, y2] = [a.min(c), b.min(d), a.max(c), b.max(d)];
            let (class, outline) = (class_of[&label.class] + shift, label.outline(bounds, task));
            let Label { is_difficult, is_crowd, area, .. } = label;
            let annotation = Annotation {
                class,
                outline,
                area: area.unwrap_or(outline.area()),
                is_difficult,
                is_crowd,
            };
            if note(oddities::NO_AREA, outline.size.iter().any(|&side| side < 1e-3))
                || note(oddities::OUTSIDE, x2 <= 0.0 || y2 <= 0.0 || x1 >= width || y1 >= height)
            {
                unusable.push(annotation);
                continue;
            }
            note(
                oddities::OVER_EDGE,
                task == Task::Boxes && (x1.min(y1) < -1.0 || x2 > width + 1.0 || y2 > height + 1.0),
            );
            note(oddities::REPEATED, !seen.insert((class, outline.row().map(f64::to_bits))));
            note(oddities::DIFFICULT, is_difficult);
            note(oddities::CROWD, is_crowd);
            if task == Task::ClassMaps {
                if note(oddities::FILLED_BOX, label.regions.is_empty()) {
                    label.regions.push(Region::Polygon(outline.corners().into()));
                }
                let id = classes[class].id.map_or(IGNORED, |id| id as u8);
                regions.extend(label.regions.into_iter().map(|region| (id, region)));
            }
            classes[class].count += 1;
            annotations.push(annotation);
        }
        let source = if task == Task::ClassMaps { Source::Regions(regions) } else { Source::Boxes };
        samples.push(Sample { path, size, annotations, unusable, source });
    }
    Ok((task, classes, samples))
}

/// Gives the background label 0, and the `used` classes the next. Returns how many were put first.
fn number_for_maps(classes: &mut Vec<Class>, used: &HashSet<usize>) -> Result<usize> {
    let is = |class: &Class, word: &str| name_key(&class.name).trim_matches('_') == word;
    let mut next = 1..usize::from(IGNORED);
    for (index, class) in classes.iter_mut().enumerate() {
        // LabelMe's word for pixels that are not to count.
        let is_ignored = class.name == "__ignore__";
        class.id = match is(class, "background") {
            true => Some(0),
            false if is_ignored || !used.contains(&index) => None,
            false => Some(
                next.next()
                    .ok_or_else(|| anyhow::anyhow!("class maps may have at most 254 classes"))?,
            ),
        };
    }
    let lacks_background = !classes.iter().any(|class| class.id == Some(0));
    if lacks_background {
        classes.insert(0, Class { name: "background".into(), id: Some(0), count: 0 });
    }
    Ok(lacks_background.into())
}

impl Label {
    fn scale(&mut self, factors: [f64; 2]) {
        self.bounds = [0, 1, 2, 3].map(|edge| self.bounds[edge] * factors[edge % 2]);
        for region in &mut self.regions {
            if let Region::Polygon(points) = region {
                points.iter_mut().for_each(|[x, y]| [*x, *y] = [*x * factors[0], *y * factors[1]]);
            }
        }
    }

    fn outline(&self, bounds: [f64; 4], task: Task) -> Outline {
        let points = Vec::from_iter(self.regions.iter().flat_map(Region::points).copied());
        match task == Task::OrientedBoxes && !points.is_empty() {
            true => Outline::around(&points),
            false => Outline::upright(bounds),
        }
    }
}
