//! Generated scenes, on which a small model learns with no data and no download.

pub mod boxes;
pub mod maps;

use crate::data::sample::Source;
use crate::data::{Class, Dataset, Format, Sample, Task};
use crate::models::Architecture;

const SCORED: usize = 100;
const TRAINING: usize = 4000;

/// Always the same scenes. Those that are scored are not among those that are trained on.
pub fn dataset(architecture: Architecture) -> Dataset {
    let (task, numbers) = (architecture.task(), 0..(SCORED + TRAINING) as u64);
    let class = |name: String, id| Class { name, id, count: 1 };
    let (format, classes, samples) = match task {
        Task::ClassMaps => {
            let classes = (0..maps::LABELS).map(|label| class(label.to_string(), Some(label)));
            (
                Format::Masks,
                classes.collect(),
                numbers
                    .map(|number| sample(number, maps::SIDE, Source::MapScene(number)))
                    .collect(),
            )
        }
        _ => {
            let (classes, kind) = (
                boxes::CLASSES.map(|name| class(name.into(), None)),
                boxes::SceneKind::of(architecture),
            );
            (Format::Voc, classes.into(), numbers.map(|number| kind.scene(number)).collect())
        }
    };
    let splits = vec![
        ("train".into(), (SCORED..SCORED + TRAINING).collect()),
        ("val".into(), (0..SCORED).collect()),
    ];
    Dataset { format, task, classes, samples, splits, oddities: Vec::new() }
}

fn sample(number: u64, side: usize, source: Source) -> Sample {
    Sample {
        path: format!("scene-{number}").into(),
        size: [side; 2],
        annotations: Vec::new(),
        unusable: Vec::new(),
        source,
    }
}
