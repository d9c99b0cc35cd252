//! Where `--out` puts the results of each case.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

/// Makes `folder`, and names a file in it for each case. Cases that share a name keep as many of
/// their own folders as tell them apart.
pub fn targets<'a>(folder: &Path, cases: &[&'a Path]) -> Result<HashMap<&'a Path, PathBuf>> {
    std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .with_context(|| format!("--out: cannot write in the folder {}", folder.display()))?;

    // Some file systems ignore the case of letters, so names that differ only in that clash too.
    let folded = |parts: &[OsString]| parts.iter().map(|p| p.to_ascii_lowercase()).collect();
    let places: Vec<_> = cases.iter().map(|case| parts_from_name_up(case)).collect();
    let mut owners: HashMap<Vec<OsString>, Option<&[OsString]>> = HashMap::new();
    for place in &places {
        for depth in 1..=place.len() {
            let owner = owners.entry(folded(&place[..depth])).or_insert(Some(place));
            *owner = owner.filter(|owner| owner == place);
        }
    }
    let target = |place: &Vec<OsString>| {
        let depth = (1..place.len()).find(|&depth| owners[&folded(&place[..depth])].is_some());
        folder.join(place[..depth.unwrap_or(place.len())].iter().rev().collect::<PathBuf>())
    };
    Ok(cases.iter().copied().zip(places.iter().map(target)).collect())
}

/// A file's name, then the name of each real folder above it.
fn parts_from_name_up(case: &Path) -> Vec<OsString> {
    let case = std::path::absolute(case).unwrap_or_else(|_| case.to_owned());
    let folder = case.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    let folders = folder.components().rev().filter_map(|part| match part {
        Component::Normal(name) => Some(name),
        _ => None,
    });
    case.file_name().into_iter().chain(folders).map(OsString::from).collect()
}
