//! `--names`: a class's name on each line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_BYTES: u64 = 16 << 20;

/// An empty line is a label with no name, but for those at the end.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let names = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than the limit of 16 MiB");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed && !text.contains('\0'), "it is not UTF-8; save it as that");
        ensure!(!text.trim().is_empty(), "it holds no name");
        let text = text.trim_end().replace("\r\n", "\n");
        Ok(text.split(['\n', '\r']).map(|line| line.trim().into()).collect())
    };
    names().with_context(|| format!("cannot read the names in {}", path.display()))
}
