//! From a folder to a data set.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::files::Files;
use super::formats::yaml::DataYaml;
use super::formats::{self, Entry, objects};
use super::oddities::{self, Oddities};
use super::paths;
use super::splits::{self, Splits};
use super::{DataOptions, Dataset, Format, Task, masks, parallel};
use crate::vision::Photo;

pub fn dataset(path: &Path, options: &DataOptions) -> Result<Dataset> {
    let mut oddities = Oddities::default();
    let (files, given) = files_at(path, &mut oddities)?;
    let yaml = DataYaml::find(&files, given.as_deref())?;
    let (format, label_files) =
        formats::recognise(&files, given.as_deref(), options, &mut oddities)?;
    let mut labels =
        formats::read(format, &label_files, &files, yaml.as_ref(), options.task, &mut oddities)?;
    ensure!(
        !labels.entries.is_empty(),
        "none of the photos that its {format} labels name is there{}",
        first(&oddities)
    );

    let wanted = options.split.as_deref().map(splits::usual_name);
    let stated = splits::stated(&files, yaml.as_ref(), format, wanted.as_deref(), &mut oddities)?;
    let implied = |photo, labels: Option<&Path>| {
        splits::implied(&files, photo, labels, format, wanted.as_deref())
    };
    add_backgrounds(&files, format, &stated, &mut labels.entries, &mut oddities);
    // A photo must not be both trained on and scored, under two names.
    let mut real = HashSet::new();
    labels.entries.retain(|entry| {
        let path = &files.photos[entry.photo];
        let is_new = path.canonicalize().map_or(true, |path| real.insert(path));
        if !is_new {
            oddities.add_file(oddities::LINKED, path);
        }
        is_new
    });
    let places = Vec::from_iter(
        labels
            .entries
            .iter()
            .map(|entry| (entry.photo, implied(entry.photo, entry.file.as_deref()))),
    );
    let splits = splits::assign(&files, &stated, &places, &mut oddities);

    let sizes = parallel::map(&places, |(photo, _)| {
        let path = &files.photos[*photo];
        Photo::size_of(path)
            .map_err(|fault| anyhow::anyhow!("cannot read the photo {}: {fault}", path.display()))
    })?;
    let (task, classes, samples) = match format {
        Format::Masks => {
            let (classes, samples) =
                masks::samples(&files, &labels.entries, &sizes, &mut oddities)?;
            (Task::ClassMaps, classes, samples)
        }
        _ => objects::samples(&files, labels, &sizes, options.task, &mut oddities)?,
    };
    let is_unused = |class: &&super::Class| {
        class.count == 0 && (task != Task::ClassMaps || class.id != Some(0))
    };
    classes
        .iter()
        .filter(is_unused)
        .for_each(|class| oddities.add(oddities::UNUSED_CLASS, format_args!("{:?}", class.name)));
    Ok(Dataset { format, task, classes, samples, splits, oddities: oddities.0 })
}

/// The files of the data set at `path`, and the one of them that the user named, if any.
fn files_at(path: &Path, oddities: &mut Oddities) -> Result<(Files, Option<PathBuf>)> {
    if path.metadata()?.is_dir() {
        return Ok((Files::under(path, oddities)?, None));
    }
    let file = std::path::absolute(path)?;
    let folder = file.parent().context("it is in no folder")?.canonicalize()?;
    let file = folder.join(file.file_name().unwrap_or_default());
    let root = match paths::extension(&file).as_str() {
        "yaml" | "yml" => DataYaml::read(&file)?.root()?,
        // COCO keeps its labels in a folder beside those of the photos.
        "json" if Files::under(&folder, &mut Oddities::default())?.photos.is_empty() => {
            folder.parent().unwrap_or(&folder).into()
        }
        "json" => folder,
        "zip" | "tar" | "gz" | "tgz" | "7z" | "rar" => bail!("it is an archive; unpack it first"),
        _ => bail!("it is neither a folder, a data.yaml nor a COCO JSON file"),
    };
    Ok((Files::under(&root, oddities)?, Some(file)))
}

/// A photo with no label file is background, if its folder and its split have labelled ones. COCO
/// names its backgrounds, and a photo with no mask says nothing.
fn add_backgrounds(
    files: &Files,
    format: Format,
    stated: &Splits,
    entries: &mut Vec<Entry>,
    oddities: &mut Oddities,
) {
    let labelled: HashSet<_> = entries.iter().map(|entry| entry.photo).collect();
    let folders: HashSet<_> = labelled.iter().map(|&photo| files.photos[photo].parent()).collect();
    let bare = Vec::from_iter(
        stated.values().filter(|photos| !photos.keys().any(|photo| labelled.contains(photo))),
    );
    for (photo, path) in
        files.photos.iter().enumerate().filter(|(photo, _)| !labelled.contains(photo))
    {
        let is_covered = folders.contains(&path.parent())
            && !bare.iter().any(|split| split.contains_key(&photo));
        if files.twins(photo).any(|twin| labelled.contains(&twin)) {
            oddities.add_file(oddities::TWIN, path);
        } else if is_covered && !matches!(format, Format::Coco | Format::Masks) {
            oddities.add_file(oddities::BACKGROUND, path);
            entries.push(Entry { photo, ..Entry::default() });
        } else {
            oddities.add_file(oddities::UNLABELLED, path);
        }
    }
    // COCO's order is that of its ids, by which pycocotools breaks ties.
    if format != Format::Coco {
        entries.sort_by_key(|entry| {
            let path = &files.photos[entry.photo];
            (path.parent(), path.file_stem())
        });
    }
}

fn first(oddities: &Oddities) -> String {
    let missing = oddities.0.iter().find(|oddity| oddity.kind == oddities::NO_PHOTO[0]);
    missing.map_or(String::new(), |oddity| format!(", such as {}", oddity.example))
}
