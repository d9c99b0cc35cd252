//! What a detector's command line does.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use inbounds::detection::Truth;
use inbounds::nn::Parameters;
use inbounds::vision::PictureFile;

use super::data::{DataSet, Example, Source};
use super::description::{Description, Pooling};
use super::lesson::Lesson;
use super::network::Network;
use super::scenes::Scenery;
use super::score::Score;
use super::{Detector, FullSize, boxes, report};
use crate::common::{notice, photo};
use crate::training::arguments::{Arguments, Mode};
use crate::training::run::{Defaults, Run};
use crate::training::trained::Trained;
use crate::training::trunk::Form;
use crate::training::{devices, full_size, progress, say};

const ON_PHOTOS: Defaults = Defaults { steps: 300, epochs: 10, batch: 2, learning_rate: 1e-3 };
/// How many of the scored photos are drawn.
const PICTURES: usize = 6;
const PICTURE_ENDING: &str = ".detections.png";

/// `pooling` overrides that of the detector's recipe.
pub fn run<D: Detector>(
    arguments: &Arguments,
    pooling: Option<Pooling>,
    stdout: &mut dyn Write,
) -> Result<()> {
    let (network, data) = match arguments.mode() {
        Mode::FullSize => return step_at_full_size::<D>(pooling, stdout),
        Mode::Predict(path) => return predict(&open::<D>(path, pooling)?, arguments, stdout),
        Mode::Train => train::<D>(arguments, pooling)?,
        Mode::Score(path) => {
            let network = open::<D>(path, pooling)?;
            let data = match (&arguments.data, network.description.form) {
                (Some(root), _) => DataSet::open_to_score(root, arguments.split.as_deref())?,
                (None, Form::Small) => generated::<D>(arguments.split.as_deref())?,
                (None, _) => {
                    bail!("add --predict PHOTO to use the model, or --data DIR to score it")
                }
            };
            (network, data)
        }
    };
    notice!("scoring {} {} images", data.scored.len(), data.scored_name);
    let score = score(&network, &data.scored, arguments.out.as_deref())?;
    for (class, precision) in score.by_class() {
        say(stdout, format_args!("AP {precision:.4}  {}", report::printable(class)))?;
    }
    say(stdout, format_args!("mAP@0.5 {:.4}", score.mean()))
}

pub fn train<D: Detector>(
    arguments: &Arguments,
    pooling: Option<Pooling>,
) -> Result<(Network<D>, DataSet)> {
    let mut run = Run::start(arguments, D::NAME)?;
    let form = if run.data().is_some() { Form::Pretrained } else { Form::Small };
    let pooling = run.setting("--roi", pooling, D::recipe(form).pooling)?;
    let (data, defaults) = match run.data() {
        Some(root) => (DataSet::open(root, run.split())?, ON_PHOTOS),
        None => (generated::<D>(run.split())?, D::SCENES.1),
    };
    let description = Description::fitting::<D>(form, pooling, &data.training);
    run.fix("training set", data.fingerprint())?;
    run.describe(&description)?;
    let lesson = Lesson::<D>::new(&description, &data.training, arguments.weights.as_deref());
    Ok((run.train(&lesson, defaults)?, data))
}

/// Scores the network on `examples`, and draws the first few into `out`.
pub fn score<D: Detector>(
    network: &Network<D>,
    examples: &[Example],
    out: Option<&Path>,
) -> Result<Score> {
    let paths: Vec<_> = examples.iter().take(PICTURES).map(Example::path).collect();
    let pictures =
        out.map_or(Ok(Vec::new()), |out| PictureFile::in_folder(out, &paths, PICTURE_ENDING))?;
    let (mut score, bar) = (Score::default(), progress::bar("scoring", examples.len()));
    for (index, example) in examples.iter().enumerate() {
        let photo = example.photo()?;
        let found = network.detect(&photo)?;
        let guessed: Vec<_> = found.iter().map(|found| found.outline).collect();
        let labelled: Vec<_> = example.objects.iter().map(|object| object.outline).collect();
        let overlaps = boxes::overlaps(&network.gpu, D::FORMAT, &guessed, &labelled)?;
        score.add(&found, &example.objects, &overlaps);
        if let Some(file) = pictures.get(index) {
            let zoom = if matches!(example.source, Source::Scene(_)) { 3 } else { 1 };
            file.save(&report::picture(photo, &found, &network.description.classes, zoom)?)?;
        }
        bar.inc(1);
    }
    Ok(score)
}

fn generated<D: Detector>(split: Option<&str>) -> Result<DataSet> {
    ensure!(split.is_none(), "--split needs --data");
    Ok(D::SCENES.0.data_set())
}

fn open<D: Detector>(path: &Path, pooling: Option<Pooling>) -> Result<Network<D>> {
    let trained = Trained::open(path, D::NAME)?;
    let description: Description = trained.description()?;
    let (path, own) = (path.display(), description.pooling);
    ensure!(pooling.is_none_or(|given| given == own), "{path} was trained with --roi {own}");
    let parameters = Parameters::new(&devices::get(0)?, 0);
    let network = Network::new(&parameters, &description)?;
    trained.load(&parameters)?;
    Ok(network)
}

/// A photo that fails does not stop the others.
fn predict<D: Detector>(
    network: &Network<D>,
    arguments: &Arguments,
    stdout: &mut dyn Write,
) -> Result<()> {
    let Arguments { predict: paths, json, out, .. } = arguments;
    let pictures = out
        .as_ref()
        .map_or(Ok(Vec::new()), |out| PictureFile::in_folder(out, paths, PICTURE_ENDING))?;
    let mut failures = 0;
    for (index, path) in paths.iter().enumerate() {
        let outcome = photo::open(path).and_then(|photo| {
            let found = network.detect(&photo).with_context(|| path.display().to_string())?;
            if let Some(file) = pictures.get(index) {
                file.save(&report::picture(photo, &found, &network.description.classes, 1)?)?;
            }
            Ok(found)
        });
        match outcome {
            Ok(found) if *json => say(stdout, report::json(path, &found, D::FORMAT)?)?,
            Ok(found) => say(stdout, report::text(path, &found, D::FORMAT))?,
            Err(error) => {
                notice!("error: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of {} photos failed", paths.len());
    Ok(())
}

fn step_at_full_size<D: Detector>(pooling: Option<Pooling>, stdout: &mut dyn Write) -> Result<()> {
    let FullSize { title, frozen, images: shape @ [count, _, height, width], classes, .. } =
        D::FULL_SIZE;
    let pooling = pooling.unwrap_or(D::recipe(Form::FullSize).pooling);
    let mut description = Description::fitting::<D>(Form::FullSize, pooling, &[]);
    description.classes = (1..=classes).map(|class| class.to_string()).collect();
    let scenery = Scenery { side: height.min(width) as u32, sizes: 40.0..300.0, ..D::SCENES.0 };
    let objects = (0..count as u64).map(|number| {
        let objects = scenery.scene(number).objects;
        let labels: Vec<_> = (1..=classes as i32).cycle().take(objects.len()).collect();
        (boxes::rows(objects.iter().map(|object| object.outline), D::FORMAT), labels)
    });
    let build = |parameters: &Parameters| {
        let network = Network::<D>::new(parameters, &description)?;
        frozen.iter().try_for_each(|layer| parameters.scope("trunk").freeze(layer))?;
        Ok(network)
    };
    full_size::step(
        stdout,
        &format!("{title}, {count}x3x{height}x{width}"),
        build,
        |network, pass| {
            let truth = Truth::new(&network.gpu, D::FORMAT, description.labels(), objects)?;
            let maps = network.trunk.forward(&full_size::noise(&network.gpu, shape)?, pass)?;
            network.loss(maps, &vec![[height, width]; count], &truth, pass)
        },
    )
}
