//! Finds faces and their landmarks with MTCNN. Threads share one device and one set of weights.
//!
//!     cargo run --release --example mtcnn -- --weights DIR --out faces photo.jpg

mod caffe;
mod cascade;
#[path = "../common/mod.rs"]
mod common;
mod networks;
mod report;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{RwLock, mpsc};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use image::RgbImage;
use inbounds::vision::PictureFile;
use inbounds::{Error, Gpu};

use cascade::{Face, Mtcnn};
use common::{notice, photo};

const WHERE_TO_GET_WEIGHTS: &str = "--weights must name a folder that holds det1.caffemodel, \
    det2.caffemodel and det3.caffemodel. They are in code/codes/MTCNNv1/model of \
    https://github.com/kpzhang93/MTCNN_face_detection_alignment";

/// Finds faces and their landmarks in photos, with MTCNN.
#[derive(Parser)]
#[command(name = "mtcnn", after_help = WHERE_TO_GET_WEIGHTS)]
struct Arguments {
    /// JPEG, PNG, WebP, BMP or TIFF files
    #[arg(value_name = "PHOTO")]
    photos: Vec<PathBuf>,

    /// The folder of the authors' three .caffemodel files
    #[arg(long, value_name = "DIR")]
    weights: Option<PathBuf>,

    /// How many photos to work on at once
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,

    /// Print one JSON object for each photo, and nothing else
    #[arg(long)]
    json: bool,

    /// Draw the boxes and landmarks into DIR/NAME.faces.png
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(&Arguments::parse(), Gpu::new, &mut std::io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            notice!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(
    arguments: &Arguments,
    open_gpu: impl FnOnce() -> inbounds::Result<Gpu>,
    stdout: &mut impl Write,
) -> Result<()> {
    let Arguments { photos, weights, threads, json, out } = arguments;
    let weights = weights.as_ref().context(WHERE_TO_GET_WEIGHTS)?;
    ensure!(weights.is_dir(), "{} is not a folder. {WHERE_TO_GET_WEIGHTS}", weights.display());
    ensure!(!photos.is_empty(), "name at least one photo");
    let gpu = open_gpu()?;
    let mtcnn = Mtcnn::open(&gpu, weights)?;
    let pictures = out
        .as_ref()
        .map(|folder| PictureFile::in_folder(folder, photos, ".faces.png"))
        .transpose()?;
    let work = Work { mtcnn, photos, pictures, device: RwLock::new(()) };

    let mut failures = 0;
    let job = |index| work.process(index);
    in_order(photos.len(), threads.get(), job, |index, outcome| {
        let describe = if *json { report::json } else { report::text };
        match outcome.map(|faces| writeln!(stdout, "{}", describe(&photos[index], &faces))) {
            Ok(Err(error)) if error.kind() == ErrorKind::BrokenPipe => {}
            Ok(printed) => printed.context("cannot write to standard output")?,
            Err(error) => {
                notice!("error: {error:#}");
                failures += 1;
            }
        }
        Ok(())
    })?;
    if !json {
        notice!("peak memory {} MiB", gpu.memory().peak.div_ceil(1 << 20));
    }
    ensure!(failures == 0, "{failures} of {} photos failed", photos.len());
    Ok(())
}

/// What the threads share.
struct Work<'a> {
    mtcnn: Mtcnn,
    photos: &'a [PathBuf],
    pictures: Option<Vec<PictureFile>>,
    /// The device needs no lock. This lets a photo have all of its memory.
    device: RwLock<()>,
}

impl Work<'_> {
    fn process(&self, index: usize) -> Result<Vec<Face>> {
        let path = &self.photos[index];
        let photo = photo::open(path)?;
        let faces = self.detect(&photo).with_context(|| path.display().to_string())?;
        if let Some(pictures) = &self.pictures {
            pictures[index].save(&report::picture(photo, &faces)?)?;
        }
        Ok(faces)
    }

    /// Large photos may not fit the device side by side, so one that fails is tried again alone.
    fn detect(&self, photo: &RgbImage) -> inbounds::Result<Vec<Face>> {
        let together = self.device.read();
        match self.mtcnn.detect(photo) {
            Err(Error::Budget { .. } | Error::OutOfMemory { .. }) => {
                drop(together);
                let _alone = self.device.write();
                self.mtcnn.detect(photo)
            }
            result => result,
        }
    }
}

/// Runs `job` for each index below `count` on `threads` threads, and hands each result to
/// `finish` as soon as all earlier ones have been.
fn in_order<T: Send>(
    count: usize,
    threads: usize,
    job: impl Fn(usize) -> T + Sync,
    mut finish: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    let (next, job) = (&AtomicUsize::new(0), &job);
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, threads.min(count)) {
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let mut indices = indices.take_while(move |&index| index < count);
            let worker = move || indices.all(|index| sender.send((index, job(index))).is_ok());
            let spawned = std::thread::Builder::new().spawn_scoped(scope, worker);
            spawned.context("cannot start a thread; use fewer --threads")?;
        }
        let (mut early, mut due) = (HashMap::new(), 0);
        for (index, result) in receiver {
            early.insert(index, result);
            while let Some(result) = early.remove(&due) {
                finish(due, result)?;
                due += 1;
            }
        }
        Ok(())
    })
}
