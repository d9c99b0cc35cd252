//! Embeds the WGSL files of `shaders/` as a table by path, from which they include each other.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn add_entries(folder: &Path, prefix: &str, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
        if path.is_dir() {
            add_entries(&path, &format!("{name}/"), entries)?;
        } else if name.ends_with(".wgsl") {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/shaders/\", {name:?})");
            entries.push(format!("({name:?}, include_str!({path})),\n"));
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=shaders");
    let mut entries = Vec::new();
    add_entries(Path::new("shaders"), "", &mut entries)?;
    entries.sort();
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("shaders.rs"), format!("&[\n{}]", entries.concat()))
}
