//! The library's side of `scripts/compilers.sh`: writes every kernel variant into a folder, in each
//! form that a compiler can be given. `index.tsv` has each file stem and its variant's name.
//!
//! ```sh
//! cargo test --all-features --test dump_shaders -- FOLDER
//! ```

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use inbounds::internals::{instrumented_kernels, kernel_sources};
use testkit::translate::translate;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("usage: dump_shaders FOLDER")?);
    fs::create_dir_all(&folder)?;
    let mut index = String::new();
    let variants = kernel_sources()?.into_iter().zip(instrumented_kernels()?);
    for (number, ((name, source), (_, checked))) in variants.enumerate() {
        let kernel = name.split_once(' ').map_or(name.as_str(), |(kernel, _)| kernel);
        let stem = format!("{number:03}-{}", kernel.replace('/', "-"));
        // The checker works on naga's IR, so only the plain form has WGSL.
        fs::write(folder.join(format!("{stem}.wgsl")), &source)?;
        let plain = naga::front::wgsl::parse_str(&source).with_context(|| name.clone())?;
        for (stem, name, module) in [
            (stem.clone(), name.clone(), plain),
            (format!("{stem}-checked"), format!("{name} checked"), checked),
        ] {
            index += &format!("{stem}\t{name}\n");
            for (extension, bytes) in translate(&module, true).context(name)? {
                fs::write(folder.join(format!("{stem}.{extension}")), bytes)?;
            }
        }
    }
    Ok(fs::write(folder.join("index.tsv"), index)?)
}
