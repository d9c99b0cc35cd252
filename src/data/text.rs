//! Label files as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};

/// Of any file but COCO's. LabelMe's may hold their photo.
const MAX_BYTES: u64 = 256 << 20;
/// In pixels. No photo is this large, and it keeps every area finite.
pub const LARGEST_COORDINATE: f64 = 1e7;

pub fn open(path: &Path, limit: u64) -> Result<File> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= limit, "it is larger than the limit of {} MiB", limit >> 20);
    Ok(file)
}

/// Gives a file's text to `parse`, and names the file in any error.
pub fn parse<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let text = open(path, MAX_BYTES).and_then(|file| decode(file, MAX_BYTES));
    text.and_then(|text| parse(&text)).with_context(|| format!("cannot read {}", path.display()))
}

/// Enough of a file to tell its format, or nothing.
pub fn start(path: &Path) -> String {
    File::open(path).ok().and_then(|file| decode(file, 1 << 16).ok()).unwrap_or_default()
}

/// What cannot be decoded becomes U+FFFD, since it is often in a part that nobody needs.
fn decode(file: File, most: u64) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    let (text, ..) = declared_encoding(&bytes).unwrap_or(UTF_8).decode(&bytes);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// An XML file states its own.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let (_, rest) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    // A declaration that reads as ASCII is not in UTF-16, whatever it says.
    Some(Encoding::for_label(rest.split(['"', '\'']).nth(1)?.as_bytes())?.output_encoding())
}

/// Refuses a name of which a part could not be decoded.
pub fn decoded(name: &str) -> Result<&str> {
    ensure!(
        !name.contains(['\u{fffd}', '\0']),
        "{:?} is not UTF-8; save the file as UTF-8",
        excerpt(name)
    );
    Ok(name)
}

/// The lines that are neither blank nor comments, trimmed, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.lines()
        .map(str::trim)
        .zip(1..)
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
}

pub fn number(text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.abs() <= LARGEST_COORDINATE);
    number.with_context(|| {
        format!("{:?} is not a number up to 10⁷, such as 12 or 12.5", excerpt(text))
    })
}

/// As much of a line as a message needs.
pub fn excerpt(text: &str) -> String {
    format!("{text:.80}")
}
