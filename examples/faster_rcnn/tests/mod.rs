//! Tests of this example, and of what the examples that train share.

mod command;
mod data;
mod geometry;
mod harness;
mod layouts;
mod score;

/// Asserts that `result` is an error that says `words`.
#[track_caller]
fn assert_fails<T>(result: anyhow::Result<T>, words: &str) {
    let Err(error) = result else { panic!("it succeeded, but should say {words:?}") };
    assert!(format!("{error:#}").contains(words), "{error:#} does not say {words:?}");
}

/// Writes a file and the folders above it.
fn write(root: &std::path::Path, name: &str, contents: impl AsRef<[u8]>) {
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

/// A PNG. Photos are known by their contents, so it may have any extension.
fn png(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    let photo = image::RgbImage::from_fn(width, height, |x, y| image::Rgb([x as u8, y as u8, 9]));
    photo.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

/// A VOC annotation of objects, each with a class and x1, y1, x2, y2.
fn xml(objects: &[(&str, [&str; 4])]) -> String {
    let object = |(class, [x1, y1, x2, y2]): &(&str, [&str; 4])| {
        format!(
            "<object><name>{class}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>\
             <xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        )
    };
    format!("<annotation>\n{}</annotation>\n", objects.iter().map(object).collect::<String>())
}
