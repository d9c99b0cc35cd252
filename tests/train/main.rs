//! Data sets, models and training, through the library, the command line and the examples.

mod command;
mod data;
mod examples;
mod models;
mod readme;
mod released;
mod runs;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use inbounds::Gpu;
use inbounds::models::{ResNet, Trunk};
use inbounds::nn::{Parameters, Weights};
use inbounds::train::{Event, TrainOptions, train};
use inbounds::vision::Predictor;

const LAST: &str = "checkpoint.safetensors";
const BEST: &str = "best.safetensors";

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/train/files").join(name)
}

#[track_caller]
fn assert_fails<T>(result: inbounds::Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("it succeeded, but should say {words:?}") };
    assert!(
        words.iter().all(|word| error.to_string().contains(word)),
        "{error} does not say {words:?}"
    );
}

/// Writes a file and the folders above it.
fn write(root: &Path, name: &str, contents: impl AsRef<[u8]>) {
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

/// Photos are known by their contents, so it may have any photo's extension.
fn png_of([width, height]: [u32; 2], colour: impl Fn(u32, u32) -> [u8; 3]) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    let photo = image::RgbImage::from_fn(width, height, |x, y| image::Rgb(colour(x, y)));
    photo.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

fn png(width: u32, height: u32) -> Vec<u8> {
    png_of([width, height], |x, y| [x as u8, y as u8, 9])
}

/// A VOC annotation of objects, each with a class and x1, y1, x2, y2.
fn xml(objects: &[(&str, [i32; 4])]) -> String {
    let object = |(class, [x1, y1, x2, y2]): &(&str, [i32; 4])| {
        format!(
            "<object><name>{class}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>\
             <xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        )
    };
    format!("<annotation>\n{}</annotation>\n", objects.iter().map(object).collect::<String>())
}

/// Photos of several sizes with a red and a blue block, as YOLO's polygons: five in `train`, and one
/// in each of `val` and `test`.
fn blocks(root: &Path) -> PathBuf {
    write(root, "blocks/data.yaml", "names: [red, blue]");
    for (number, split) in (0..).zip(["train"; 5].into_iter().chain(["val", "test"])) {
        let size @ [width, height] = [64, 48 + 8 * (number % 2)];
        let blocks = [[2 + number, 4, 28, 30 + number], [34, 20 - number, 60, 44]];
        let is_in =
            |[x1, y1, x2, y2]: [u32; 4], x, y| (x1..x2).contains(&x) && (y1..y2).contains(&y);
        let colour = |x, y| {
            [200 * u8::from(is_in(blocks[0], x, y)), 40, 200 * u8::from(is_in(blocks[1], x, y))]
        };
        write(root, &format!("blocks/images/{split}/{number}.png"), png_of(size, colour));
        let lines = (0..).zip(blocks).map(|(class, [x1, y1, x2, y2])| {
            let corners = [[x1, y1], [x1 + 1, y1], [x2, y1], [x2, y2], [x1, y2]];
            let corners = corners
                .map(|[x, y]| format!("{} {}", x as f32 / width as f32, y as f32 / height as f32));
            format!("{class} {}\n", corners.join(" "))
        });
        write(root, &format!("blocks/labels/{split}/{number}.txt"), lines.collect::<String>());
    }
    root.join("blocks")
}

/// A ResNet-18 with random weights, so that nothing is downloaded.
fn resnet(root: &Path) -> PathBuf {
    let (parameters, path) = (Parameters::new(&GPU, 77), root.join("resnet.safetensors"));
    ResNet::new(&parameters, Trunk::ResNet18).unwrap();
    parameters.save(&path).map(|()| path).unwrap()
}

/// The model, and all that was said.
fn run(options: &TrainOptions) -> inbounds::Result<(Predictor, String)> {
    let mut said = String::new();
    let hear = |event: Event<'_>| {
        said.extend(event.line().map(|line| line + "\n"));
        Ok(())
    };
    train(&GPU, options, hear).map(|model| (model, said))
}

fn losses(out: &Path) -> Vec<f32> {
    let file = Weights::open(out.join(LAST)).unwrap();
    file.metadata()["losses"].split_whitespace().map(|loss| loss.parse().unwrap()).collect()
}

fn weight(file: &Path, name: &str) -> Vec<f32> {
    Weights::open(file).unwrap().to_vec(name).unwrap()
}

/// Runs a program in `folder`, asserts its exit status, and gives its standard output and error.
#[track_caller]
fn execute(program: &Path, folder: &Path, words: &str, status: i32) -> [String; 2] {
    let output = std::process::Command::new(program)
        .current_dir(folder)
        .args(words.split_whitespace())
        .output()
        .unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{words}: {texts:#?}");
    texts
}
