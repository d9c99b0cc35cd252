//! Which model a run trains.

use super::settings::unchanged;
use super::{TrainOptions, bad_option};
use crate::Result;
use crate::data::{Dataset, Sample, Task};
use crate::models::config::{Description, Form, USUAL_SIDE};
use crate::models::file::ModelFile;
use crate::models::framing::Framing;
use crate::models::{Architecture, Trunk};

/// RRPN cuts photos with a longer side than this into tiles: they are most likely aerial.
const LARGE_SIDE: usize = 1024;

/// That of the run in `file`, which the options must not contradict.
pub fn resumed(file: &ModelFile, options: &TrainOptions) -> Result<Description> {
    let own = file.description()?;
    unchanged(file, "--model", &own.architecture, options.model.as_ref())?;
    unchanged(file, "--trunk", &own.trunk, options.trunk.as_ref())?;
    unchanged(file, "--roi", &own.pooling, options.pooling.as_ref())?;
    unchanged(file, "input", &own.framing, given_framing(options).as_ref())?;
    Ok(own)
}

fn given_framing(options: &TrainOptions) -> Option<Framing> {
    options.size.map(Framing::longest).or(options.tile.map(tiles))
}

fn tiles(side: usize) -> Framing {
    Framing::Tiles { side: side as u16, overlap: side as u16 / 4 }
}

/// A model for the classes and the sizes in `training`. It has the layers of `start`, the model of
/// `--start-from`, unless the options ask for others. With no `trunk` it is the small one.
pub fn fitting(
    dataset: &Dataset,
    training: &[&Sample],
    trunk: Option<Trunk>,
    start: Option<Description>,
    options: &TrainOptions,
) -> Result<Description> {
    let start =
        start.filter(|own| own.architecture.task() == dataset.task && own.form != Form::FullSize);
    let architecture = options.model.or(start.as_ref().map(|own| own.architecture));
    let architecture = architecture.unwrap_or(Architecture::default_for(dataset.task));
    let is_wanted = |own: &Description| {
        own.architecture == architecture
            && options.trunk.is_none_or(|given| own.trunk == given && own.form != Form::Small)
    };
    let mut description = match start.filter(is_wanted) {
        Some(own) => Description { framing: given_framing(options).unwrap_or(own.framing), ..own },
        None => new_model(architecture, trunk, training, options),
    };
    if options.pooling.is_some() && architecture != Architecture::FasterRcnn {
        return Err(bad_option(format!("--roi is for faster-rcnn, not {architecture}")));
    }
    if options.tile.is_some() && dataset.task == Task::ClassMaps {
        return Err(bad_option(format!("--tile is for detectors, not {architecture}; use --size")));
    }
    description.pooling = options.pooling.unwrap_or(description.pooling);
    description.has_twin = options.baselines && architecture == Architecture::CrfRnn;

    // A polygon's background has no objects, but is a class.
    let is_map = dataset.task == Task::ClassMaps;
    let has_background = is_map && dataset.format != crate::data::Format::Masks;
    let used = dataset
        .classes
        .iter()
        .filter(|class| class.count > 0 || has_background && class.id == Some(0));
    let used = Vec::from_iter(used.filter(|class| !is_map || class.id.is_some()));
    description.classes = used.iter().map(|class| class.name.clone()).collect();
    description.labels =
        used.iter().filter_map(|class| class.id.filter(|_| is_map).map(|id| id as u8)).collect();
    if is_map && used.len() < 2 {
        return Err(bad_option(format!(
            "training needs two classes, but the masks hold only {:?}; 255 is ignored",
            description.classes
        )));
    }
    if !is_map
        && training.iter().flat_map(|sample| &sample.annotations).all(|object| object.is_crowd)
    {
        return Err(bad_option("no photo of the training split has an object"));
    }
    Ok(description)
}

fn new_model(
    architecture: Architecture,
    trunk: Option<Trunk>,
    training: &[&Sample],
    options: &TrainOptions,
) -> Description {
    let form = match (trunk, architecture.task()) {
        (None, _) => Form::Small,
        (_, Task::ClassMaps) => Form::Pretrained,
        _ => Form::Pyramid,
    };
    let new = |sizes| Description::new(architecture, form, trunk.unwrap_or_default(), sizes);
    let usual = new([64.0; 2]);
    let sides = training.iter().map(|sample| sample.size[0].max(sample.size[1]) as f64);
    let [side] = percentiles(sides.collect(), [50]).map(|side| side as usize);
    let framing = given_framing(options).unwrap_or(match architecture {
        _ if form != Form::Pyramid || usual.is_torchvisions() => usual.framing,
        Architecture::Rrpn if side > LARGE_SIDE => tiles(512),
        _ => Framing::longest(side.clamp(64, USUAL_SIDE)),
    });
    let sizes = training.iter().flat_map(|sample| {
        sample
            .annotations
            .iter()
            .map(|object| (framing.scale(sample.size) * object.outline.area().sqrt()).max(8.0))
    });
    Description { framing, ..new(percentiles(sizes.collect(), [2, 98])) }
}

fn percentiles<const N: usize>(mut values: Vec<f64>, wanted: [usize; N]) -> [f64; N] {
    values.sort_by(f64::total_cmp);
    wanted.map(|n| values.get(values.len() * n / 100).copied().unwrap_or(64.0))
}
