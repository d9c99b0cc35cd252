//! Weights in files beside the model.

use std::fs;
use std::path::Path;

use inbounds::Result;
use inbounds::onnx::Model;
use tempfile::tempdir;

use super::builder::*;
use super::{vector, y_of};
use crate::support::{assert_refused, gpu};

const DATA: [f32; 3] = [7.0, 10.0, 20.0];

/// Adds two floats that lie where `entries` say.
fn model(entries: &[(&str, &str)]) -> Vec<u8> {
    let weight = tensor("weight", FLOAT, &[2]).int(14, 1);
    let weight =
        entries.iter().fold(weight, |weight, (key, value)| weight.bytes(13, entry(key, value)));
    let graph = Graph::new().input("x", FLOAT, &[2]).constant(weight);
    graph.node("y = Add x weight").output("y", FLOAT).model()
}

fn write_data(path: impl AsRef<Path>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, bytemuck::cast_slice(&DATA)).unwrap();
}

fn run(path: &Path) -> Result<Vec<f32>> {
    y_of(&Model::open(gpu(), path)?, vector(&[1.0f32, 2.0]))
}

fn run_in(folder: &Path, entries: &[(&str, &str)]) -> Result<Vec<f32>> {
    fs::write(folder.join("model.onnx"), model(entries)).unwrap();
    run(&folder.join("model.onnx"))
}

#[test]
fn external_data_is_read_from_its_offset_and_checked_against_its_file() {
    let folder = tempdir().unwrap();
    write_data(folder.path().join("weights/all"));
    let run =
        |more: &[_]| run_in(folder.path(), &[&[("location", "./weights/all")], more].concat());
    assert_eq!(run(&[]).unwrap(), [8.0, 12.0]);
    assert_eq!(run(&[("offset", "4"), ("length", "8")]).unwrap(), [11.0, 22.0]);
    assert_refused!(run(&[("offset", "5")]), File, ["all", "truncated"]);
    assert_refused!(run(&[("offset", "18446744073709551615")]), File, ["truncated"]);
    assert_refused!(run(&[("offset", "-4")]), Model, ["\"weight\"", "offset"]);
    assert_refused!(run(&[("length", "12")]), Model, ["8 bytes", "12"]);
    assert_refused!(run_in(folder.path(), &[("location", "gone")]), File, ["gone", "beside"]);
    assert_refused!(run_in(folder.path(), &[("location", "weights")]), File, ["directory"]);
    assert_refused!(run_in(folder.path(), &[]), Model, ["location"]);
    assert_refused!(
        Model::from_bytes(gpu(), &model(&[("location", "all")])),
        Model,
        ["Model::open"]
    );
}

#[test]
fn external_data_outside_the_folder_is_refused() {
    let root = tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("model-other/data"));
    write_data(&outside);
    write_data(folder.join("inner/data"));
    let mut locations =
        vec!["../model-other/data", "inner/../../model-other/data", outside.to_str().unwrap()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        std::os::unix::fs::symlink("../model-other", folder.join("linked")).unwrap();
        locations.extend(["link", "linked/data"]);
    }
    for location in locations {
        assert_refused!(
            run_in(&folder, &[("location", location)]),
            Model,
            ["outside", "model.onnx"]
        );
    }
}

#[cfg(unix)]
#[test]
fn a_download_cache_may_link_the_model_and_its_data_into_one_store() {
    let root = tempdir().unwrap();
    let (store, folder) = (root.path().join("blobs"), root.path().join("snapshot"));
    write_data(store.join("1"));
    fs::write(store.join("2"), model(&[("location", "data")])).unwrap();
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink("../blobs/1", folder.join("data")).unwrap();
    std::os::unix::fs::symlink("../blobs/2", folder.join("model.onnx")).unwrap();
    assert_eq!(run(&folder.join("model.onnx")).unwrap(), [8.0, 12.0]);
}
