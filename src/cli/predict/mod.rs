//! `inbounds predict`: finds objects in photos.

mod report;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Scope};

use crate::vision::{self, Form, Photo, PictureFile, Prediction, Predictor, PredictorOptions};
use anyhow::{Result, anyhow, ensure};
use report::Format;

use crate::cli::console::{plain, print_line, print_notice};
use crate::cli::device::DeviceOptions;
use crate::cli::photo_flags::{Decoding, Preparation, given};
use crate::cli::search::{self, Entry};
use crate::cli::{names, progress};

const PICTURE_ENDING: &str = ".detections.png";
const VALUES_ENDING: &str = ".values.png";
/// The most threads that decode photos. Each holds one.
const DECODERS: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// A checkpoint of `inbounds train`, or a detector, segmenter, depth model or classifier as
    /// ONNX
    model: PathBuf,
    /// JPEG, PNG, WebP, BMP or TIFF files, or folders to search for them
    #[arg(value_name = "PHOTO|FOLDER", required = true)]
    photos: Vec<PathBuf>,
    /// Print a line of JSON for each photo
    #[arg(long)]
    json: bool,
    /// Print a row of CSV for each object
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Draw each photo into DIR/NAME.detections.png. A matte or a depth also goes into
    /// DIR/NAME.values.png
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    flags: ModelFlags,
}

/// How a model is used, which `eval` shares.
#[derive(clap::Args)]
pub struct ModelFlags {
    /// The names of the classes, one to a line from class 0, in UTF-8 or UTF-16 with a byte-order
    /// mark, up to 16 MiB. An empty line is a class with no name [default: the model's own]
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    #[command(flatten)]
    decoding: Decoding,
    /// Cut each photo into overlapping squares of this side, and merge their detections
    #[arg(long, value_name = "PIXELS")]
    tile: Option<usize>,
    /// What neighbouring tiles share; best the size of the largest object, and at most three
    /// quarters of a tile [default: a fifth]
    #[arg(long, value_name = "PIXELS", requires = "tile")]
    tile_overlap: Option<usize>,
    #[command(
        flatten,
        next_help_heading = "Preparing photos (the defaults are what is usual for the form)"
    )]
    pub preparation: Preparation,
}

/// A photo and what was found in it, or why not.
type Outcome = Result<(Photo, Prediction)>;

/// For each photo, where its picture goes, and its values. Either list may be empty.
struct Files {
    pictures: Vec<PictureFile>,
    values: Vec<PictureFile>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    progress::take_notices();
    let options = arguments.flags.options()?;
    let entries = arguments.find_photos();
    let predictor = Predictor::open_with(&arguments.device.open()?, &arguments.model, &options)
        .map_err(plain)?;
    print_notice(&format!("{}: {predictor}", arguments.model.display()));
    let files = arguments.files(&entries, predictor.form())?;
    let format = match (arguments.json, arguments.csv) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv { is_oriented: predictor.is_oriented() },
        _ => Format::Text,
    };
    format.header().iter().try_for_each(|line| print_line(line))?;

    // Decoding, the device and drawing each work on another photo.
    let failures = thread::scope(|scope| {
        let photos = decode_ahead(scope, &entries, &arguments.flags.preparation);
        let (sender, outcomes) = sync_channel(0);
        scope.spawn(|| predict(&predictor, &entries, photos, sender));
        report(&entries, outcomes, &files, format)
    })?;
    ensure!(failures == 0, "{failures} of {} photos failed", entries.len());
    Ok(ExitCode::SUCCESS)
}

impl ModelFlags {
    pub fn options(&self) -> Result<PredictorOptions> {
        let mut options = self.preparation.options(&self.decoding);
        options = given(options, self.tile, PredictorOptions::tile);
        options = given(options, self.tile_overlap, PredictorOptions::tile_overlap);
        Ok(given(
            options,
            self.names.as_deref().map(names::read).transpose()?,
            PredictorOptions::names,
        ))
    }
}

impl Arguments {
    fn find_photos(&self) -> Vec<Entry> {
        let is_ours = |path: &Path| {
            [PICTURE_ENDING, VALUES_ENDING].iter().any(|end| path.to_string_lossy().ends_with(end))
        };
        let (mut others, mut first) = (0, None);
        let entries = search::find(&self.photos, self.out.as_deref(), "photo", &mut |path| {
            let is_photo = !is_ours(path) && vision::is_photo(path);
            if !is_photo {
                others += 1;
                first.get_or_insert_with(|| path.to_owned());
            }
            is_photo
        });
        if let Some(first) = first {
            print_notice(&format!(
                "files that are no JPEG, PNG, WebP, BMP or TIFF, or are this command's own \
                 pictures, are passed over: {others}, such as {first:?}"
            ));
        }
        entries
    }

    fn files(&self, entries: &[Entry], form: Form) -> Result<Files> {
        let photos = Vec::from_iter(entries.iter().map(|entry| &entry.path));
        let ending_in = |ending, is_wanted: bool| {
            let out = self.out.as_ref().filter(|_| is_wanted);
            out.map_or(Ok(Vec::new()), |out| PictureFile::in_folder(out, &photos, ending))
        };
        let has_values = matches!(form, Form::Matte | Form::Depth);
        let pictures = ending_in(PICTURE_ENDING, true)?;
        for (photo, picture) in photos.iter().zip(&pictures) {
            let name = picture.path().file_name().unwrap_or_default();
            if name.len() != photo.file_stem().unwrap_or_default().len() + PICTURE_ENDING.len() {
                progress::notice(&format!("{} is drawn in {}", photo.display(), name.display()));
            }
        }
        Ok(Files { pictures, values: ending_in(VALUES_ENDING, has_values)? })
    }
}

/// The photos in order. Threads take turns, and each has its next one ready.
fn decode_ahead<'scope>(
    scope: &'scope Scope<'scope, '_>,
    entries: &'scope [Entry],
    preparation: &'scope Preparation,
) -> impl Iterator<Item = Result<Photo>> + Send + 'scope {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(DECODERS);
    let open = move |Entry { path, fault }: &Entry| match fault {
        Some(fault) => Err(anyhow!("{}: {fault}", path.display())),
        None => preparation.open(path),
    };
    let start = |first: usize| {
        let (sender, photos) = sync_channel(0);
        let own = entries.iter().skip(first).step_by(threads);
        scope.spawn(move || own.map(open).try_for_each(|photo| sender.send(photo)).is_ok());
        photos
    };
    let queues = Vec::from_iter((0..threads).map(start));
    (0..entries.len()).map_while(move |index| queues[index % threads].recv().ok())
}

/// Sends an outcome for each photo, until nobody listens.
fn predict(
    predictor: &Predictor,
    entries: &[Entry],
    mut photos: impl Iterator<Item = Result<Photo>>,
    outcomes: SyncSender<Outcome>,
) {
    for entries in entries.chunks(predictor.fixed_batch().unwrap_or(1)) {
        let batch = Vec::from_iter(photos.by_ref().take(entries.len()));
        // One photo's failure must not be another's.
        let together = (batch.len() > 1).then(|| predictor.predict_batch(batch.iter().flatten()));
        let mut together = together.and_then(Result::ok).into_iter().flatten();
        for (entry, photo) in entries.iter().zip(batch) {
            let outcome = photo.and_then(|photo| {
                let found = together.next().map_or_else(|| predictor.predict(&photo), Ok);
                let named =
                    |error| anyhow::Error::new(error).context(entry.path.display().to_string());
                Ok((photo, found.map_err(named)?))
            });
            if outcomes.send(outcome).is_err() {
                return;
            }
        }
    }
}

/// Prints and draws each outcome, and counts the failures.
fn report(
    entries: &[Entry],
    outcomes: Receiver<Outcome>,
    files: &Files,
    format: Format,
) -> Result<usize> {
    let (bar, mut failures) = (progress::start(entries.len()), 0);
    for (index, (entry, outcome)) in entries.iter().zip(outcomes).enumerate() {
        let fault = match outcome {
            Ok((photo, found)) => {
                let lines = format.lines(&entry.path, &found)?;
                bar.suspend(|| lines.iter().try_for_each(|line| print_line(line)))?;
                files.save(index, &photo, &found).err()
            }
            Err(error) if matches!(error.downcast_ref(), Some(crate::Error::DeviceLost { .. })) => {
                return Err(error);
            }
            Err(error) => Some(error),
        };
        if let Some(error) = fault {
            progress::notice(&format!("error: {error:#}"));
            failures += 1;
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    Ok(failures)
}

impl Files {
    fn save(&self, index: usize, photo: &Photo, found: &Prediction) -> Result<()> {
        if let Some(file) = self.pictures.get(index) {
            file.save(&found.draw(photo)?)?;
        }
        if let Some((file, map)) = self.values.get(index).zip(found.value_map()) {
            file.save_value_map(map)?;
        }
        Ok(())
    }
}
