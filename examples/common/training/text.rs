//! Text files as editors save them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};

/// Reads a text file. A byte-order mark decides its encoding, or else an XML declaration, or else
/// it is UTF-8. What cannot be decoded becomes U+FFFD, since it is often in a part that nobody needs.
pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, ..) = declared_encoding(&bytes).unwrap_or(UTF_8).decode(&bytes);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Refuses a name of which a part could not be decoded.
pub fn check_decoded(name: &str) -> Result<()> {
    ensure!(!name.contains(['\u{fffd}', '\0']), "{name:?} is not UTF-8; save the file as UTF-8");
    Ok(())
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let (_, rest) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    // A declaration that reads as ASCII is not in UTF-16, whatever it says.
    Some(Encoding::for_label(rest.split(['"', '\'']).nth(1)?.as_bytes())?.output_encoding())
}
