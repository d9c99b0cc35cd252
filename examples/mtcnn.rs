//! Finds faces and their landmarks with MTCNN. Threads share one device and one set of weights.
//!
//!     cargo run --release --example mtcnn -- --weights DIR --out faces photo.jpg
//!
//! Photos come in the order of the arguments, and faces by falling score. One line of `--json`:
//!
//!     {"photo":"astronaut.png","faces":[{"box":[181.05,62.16,267.75,172.05],"landmarks":[[205.01,
//!     101.73],[246.76,103.71],[224.67,128.96],[201.72,139.25],[245.27,141.86]],"score":0.999998}]}
//!
//! The last digits can differ between devices. facenet-pytorch finds that face at (181, 62, 268,
//! 172). A photo that cannot be read is reported, the others go on, and the exit status is 1.

use std::collections::HashMap;
use std::io::{ErrorKind, Write, stderr, stdout};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use inbounds::models::{Face, Mtcnn};
use inbounds::vision::{Photo, PictureFile};
use serde_json::json;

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
    /// How many photos to work on at once. The output is the same for any N
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
    /// Print one JSON object for each photo, and nothing else, such as the peak memory
    #[arg(long)]
    json: bool,
    /// Draw the boxes and landmarks into DIR/NAME.faces.png, or NAME-2.faces.png if that is taken
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { photos, weights, threads, json, out } = Arguments::parse();
    let weights = weights.context(WHERE_TO_GET_WEIGHTS)?;
    ensure!(weights.is_dir(), "{} is not a folder. {WHERE_TO_GET_WEIGHTS}", weights.display());
    ensure!(!photos.is_empty(), "name at least one photo");
    let gpu = inbounds::Gpu::new()?;
    let mtcnn = Mtcnn::open(&gpu, weights)?;
    let pictures = out.map(|out| PictureFile::in_folder(out, &photos, ".faces.png")).transpose()?;

    let job = |index: usize| -> Result<String> {
        let (path, photo) = (&photos[index], Photo::open(&photos[index])?);
        let faces = mtcnn.detect(&photo).with_context(|| path.display().to_string())?;
        if let Some(pictures) = &pictures {
            pictures[index].save(&Face::draw(&faces, &photo)?)?;
        }
        Ok(if json { as_json(path, &faces) } else { as_text(path, &faces) })
    };
    let mut failures = 0;
    in_order(photos.len(), threads.get(), job, |outcome| {
        match outcome.map(|text| writeln!(stdout(), "{text}")) {
            Ok(Err(error)) if error.kind() == ErrorKind::BrokenPipe => {}
            Ok(printed) => printed.context("cannot write to standard output")?,
            Err(error) => {
                let _ = writeln!(stderr(), "error: {error:#}");
                failures += 1;
            }
        }
        Ok(())
    })?;
    if !json {
        let _ = writeln!(stderr(), "peak memory {} MiB", gpu.memory().peak.div_ceil(1 << 20));
    }
    ensure!(failures == 0, "{failures} of {} photos failed", photos.len());
    Ok(())
}

/// Runs `job` for each index below `count` on `threads` threads, and hands each result to
/// `finish` as soon as all earlier ones have been.
fn in_order<T: Send>(
    count: usize,
    threads: usize,
    job: impl Fn(usize) -> T + Sync,
    mut finish: impl FnMut(T) -> Result<()>,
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
                finish(result)?;
                due += 1;
            }
        }
        Ok(())
    })
}

fn as_text(photo: &Path, faces: &[Face]) -> String {
    let plural = if faces.len() == 1 { "" } else { "s" };
    let mut lines = vec![format!("{}: {} face{plural}", photo.display(), faces.len())];
    lines.extend(faces.iter().map(|Face { bounds: [x1, y1, x2, y2], score, .. }| {
        format!("  {x1:.0},{y1:.0},{x2:.0},{y2:.0}  {score:.3}")
    }));
    lines.join("\n")
}

fn as_json(photo: &Path, faces: &[Face]) -> String {
    let rounded = |value: f32, steps: f64| (f64::from(value) * steps).round() / steps;
    let pixels = |value| rounded(value, 100.0);
    let face = |face: &Face| {
        let landmarks = face.landmarks.map(|point| point.map(pixels));
        let score = rounded(face.score, 1e6);
        json!({ "box": face.bounds.map(pixels), "score": score, "landmarks": landmarks })
    };
    let faces: Vec<_> = faces.iter().map(face).collect();
    // A JSON object would sort its keys, and the photo reads best at the start of the line.
    format!(r#"{{"photo":{},"faces":{}}}"#, json!(photo.to_string_lossy()), json!(faces))
}
