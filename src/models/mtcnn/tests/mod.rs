//! The authors' weights are not in the repository, so these tests write files of their shapes.

mod cascade;
mod weights;

use std::path::Path;
use std::sync::LazyLock;

use prost::Message;
use tempfile::TempDir;

use super::caffe::{Blob, Layer, Model, Shape};
use super::networks::{Design, O_NET, P_NET, R_NET, Step};
use crate::Gpu;

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

/// A model with random weights up to `spread`, which leans towards seeing faces. With no spread,
/// everything is a face that needs no moving, and its landmarks are 0.0, 0.1, .. 0.9.
fn model(design: &Design, spread: f32) -> Model {
    let mut random = fastrand::Rng::with_seed(1);
    let mut blob = |shape: &[usize]| Blob {
        values: (0..shape.iter().product()).map(|_| spread * (2.0 * random.f32() - 1.0)).collect(),
        shape: Shape { sizes: shape.iter().map(|&size| size as i64).collect() },
    };
    let (mut layers, mut shape, mut number) = (Vec::new(), vec![3], 1);
    for step in design.steps {
        shape = match *step {
            Step::Conv(outputs, side) => vec![outputs, shape[0], side, side],
            Step::Dense(outputs, side) => vec![outputs, shape[0] * side * side],
            Step::Pool(_) => continue,
        };
        let blobs = vec![blob(&shape), blob(&shape[..1])];
        layers.push(Layer { name: format!("conv{number}"), blobs });
        layers.push(Layer { name: format!("PReLU{number}"), blobs: vec![blob(&shape[..1])] });
        number += 1;
    }
    for (&outputs, head) in design.heads.iter().zip(1..) {
        let mut bias = blob(&[outputs]);
        match outputs {
            2 => bias.values[1] = 2.0,
            10 => bias.values = (0..10).map(|index| index as f32 / 10.0).collect(),
            _ => {}
        }
        let weight = blob(&[outputs, shape[0], 1, 1][..shape.len()]);
        layers.push(Layer { name: format!("conv{number}-{head}"), blobs: vec![weight, bias] });
    }
    Model { layers }
}

fn save(folder: &Path, design: &Design, model: &Model) {
    std::fs::write(folder.join(design.file), model.encode_to_vec()).unwrap();
}

/// A folder with three such models.
fn weights(spread: f32) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for design in [P_NET, R_NET, O_NET] {
        save(folder.path(), &design, &model(&design, spread));
    }
    folder
}
