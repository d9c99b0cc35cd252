//! Photos, predictors and pictures. Most models give constants, so that what they find is known.

mod maps;
mod photos;
mod pictures;
mod prepare;
mod queries;
mod sources;
mod yolo;

use std::path::{Path, PathBuf};

use image::RgbImage;
use inbounds::onnx::Model;
use inbounds::vision::{Photo, Prediction, Predictor, PredictorOptions};
use inbounds::{Gpu, Result};
use testkit::onnx::{FLOAT, Graph};

use crate::support::{gpu, gpus};

type Metadata<'a> = &'a [(&'a str, &'a str)];

/// Written by `scripts/vision/make_photo_fixtures.py`, but for two JPEGs from Pillow.
fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/vision/files").join(name)
}

fn to_image(photo: Photo) -> RgbImage {
    let [height, width] = photo.size().map(|side| side as u32);
    RgbImage::from_raw(width, height, photo.into_pixels()).unwrap()
}

fn painted(size @ [height, width]: [usize; 2], colour: impl Fn(usize, usize) -> [u8; 3]) -> Photo {
    Photo::from_rgb(
        size,
        (0..height * width).flat_map(|at| colour(at % width, at / width)).collect(),
    )
    .unwrap()
}

/// 128×64. In a square input of 64, a letterbox halves it and leaves 16 rows above it.
fn black() -> Photo {
    painted([64, 128], |_, _| [0; 3])
}

/// A model of a square input of 64, with these outputs.
fn constants(outputs: &[(&str, &[i64], &[f32])]) -> Graph {
    let add = |graph: Graph, &(name, shape, values): &(_, _, _)| {
        graph.floats(name, shape, values).output(name, FLOAT)
    };
    outputs.iter().fold(Graph::new().input("images", FLOAT, &[1, 3, 64, 64]), add)
}

fn open_on(
    gpu: &Gpu,
    graph: &Graph,
    metadata: Metadata<'_>,
    options: &PredictorOptions,
) -> Result<Predictor> {
    Predictor::new(Model::from_bytes(gpu, &graph.clone().model_with(metadata))?, options)
}

fn open(graph: &Graph, options: PredictorOptions) -> Result<Predictor> {
    open_on(gpu(), graph, &[], &options)
}

/// What the model finds in the [`black`] photo. Tiny limits must not change it.
fn predict(graph: &Graph, metadata: Metadata<'_>, options: PredictorOptions) -> Result<Prediction> {
    let [usual, split] =
        gpus().map(|gpu| open_on(gpu, graph, metadata, &options)?.predict(&black()));
    assert_eq!(usual.as_ref().map(lines), split.as_ref().map(lines));
    usual
}

fn lines(found: &Prediction) -> Vec<String> {
    found.objects().iter().map(ToString::to_string).collect()
}

fn usual() -> PredictorOptions {
    PredictorOptions::new()
}
