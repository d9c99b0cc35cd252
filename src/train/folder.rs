//! A run's folder: its lock, its checkpoints and its pictures.

use std::path::{Path, PathBuf};

use super::event::Listener;
use super::{OP, plot};
use crate::files::FileLock;
use crate::models::file::{Entries, ModelFile};
use crate::nn::{Checkpoint, Optimizer, Parameters, Weights, save_tensors};
use crate::{Error, Result};

const LAST: &str = "checkpoint.safetensors";
const BEST: &str = "best.safetensors";

pub struct Folder {
    pub path: PathBuf,
    lock: Option<FileLock>,
    is_new: bool,
}

impl Folder {
    /// Makes and locks the folder, and opens the checkpoint there if the run is to `resume`.
    pub fn open(
        path: &Path,
        resume: bool,
        listener: &mut Listener<'_>,
    ) -> Result<(Self, Option<ModelFile>)> {
        let error =
            |path: &Path, message: String| Error::File { op: OP, path: path.into(), message };
        let is_new = !path.exists();
        let lock =
            std::fs::create_dir_all(path).and_then(|()| FileLock::try_acquire(&path.join(".lock")));
        let lock = lock.map_err(|cause| {
            error(path, format!("cannot make the folder, or write in it: {cause}"))
        })?;
        if lock.is_none() {
            return Err(error(
                path,
                "another run is using it; wait for that, or choose another --out".into(),
            ));
        }
        let folder = Self { path: path.into(), lock, is_new };
        let (last, best) = (folder.last(), path.join(BEST));
        match (last.exists(), best.exists()) {
            (true, _) if resume => return Ok((folder, Some(ModelFile::open(OP, &last)?))),
            (true, _) => {
                return Err(error(
                    &last,
                    "it exists; add --resume, or choose another --out".into(),
                ));
            }
            (false, true) => {
                return Err(error(
                    &best,
                    "it exists, with no checkpoint to resume; choose another --out".into(),
                ));
            }
            _ if resume => listener.note(format_args!(
                "{} does not exist yet, so training starts afresh",
                last.display()
            ))?,
            _ => {}
        }
        Ok((folder, None))
    }

    pub fn last(&self) -> PathBuf {
        self.path.join(LAST)
    }

    pub fn save_last(
        &self,
        optimizer: &Optimizer,
        entries: &Entries,
        losses: &[f32],
    ) -> Result<()> {
        // A float's shortest text reads back as the same bits.
        let texts = Vec::from_iter(losses.iter().map(|loss| format!("{loss:?}")));
        let entries = entries.clone().into_iter().chain([("losses".into(), texts.join(" "))]);
        Checkpoint::save(self.last(), optimizer, losses.len() as u64, &entries.collect())
    }

    /// The score of the best weights so far, if it was on these validation photos.
    pub fn best_score(&self, fingerprint: &str) -> Option<f64> {
        let weights = Weights::open(self.path.join(BEST)).ok()?;
        weights.metadata().get("validation set").filter(|own| *own == fingerprint)?;
        weights.metadata().get("score")?.parse().ok()
    }

    /// The weights alone, which PyTorch loads as they are.
    pub fn save_best(
        &self,
        parameters: &Parameters,
        entries: &Entries,
        step: usize,
        score: f64,
        fingerprint: &str,
    ) -> Result<()> {
        let own = [
            ("step", step.to_string()),
            ("score", format!("{score:?}")),
            ("validation set", fingerprint.into()),
        ];
        let entries =
            entries.clone().into_iter().chain(own.map(|(key, value)| (key.into(), value)));
        let weights =
            parameters.all().into_iter().map(|(name, parameter)| (name, parameter.value()));
        save_tensors(self.path.join(BEST), weights, &entries.collect())
    }

    pub fn plot(&self, losses: &[f32]) -> Result<()> {
        if losses.is_empty() {
            Ok(())
        } else {
            plot::losses(losses)?.save(self.path.join("loss.png"))
        }
    }
}

impl Drop for Folder {
    /// A run that was refused leaves no empty folder.
    fn drop(&mut self) {
        drop(self.lock.take());
        if self.is_new {
            let _ = std::fs::remove_dir(&self.path);
        }
    }
}

/// One for each step of a checkpoint.
pub fn losses(file: &ModelFile) -> Result<Vec<f32>> {
    let texts = file.entries().get("losses").into_iter().flat_map(|all| all.split_whitespace());
    let losses = texts.map(str::parse).collect::<Result<Vec<_>, _>>().ok();
    let is_whole = |losses: &Vec<f32>| {
        Some(losses.len() as u64) == file.checkpoint.as_ref().map(Checkpoint::step)
    };
    losses.filter(is_whole).ok_or_else(|| {
        file.error("holds no run that can be resumed; start from it with --start-from")
    })
}
