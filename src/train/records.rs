//! What a run keeps of itself: its checkpoint, its best weights and its pictures.

use super::Event;
use super::evaluate::Scorer;
use super::event::Listener;
use super::fit::Checkpointer;
use super::folder::Folder;
use super::selection::Split;
use crate::Result;
use crate::models::file::Entries;
use crate::nn::{Optimizer, Parameters};

pub struct RunRecords<'a> {
    pub folder: Option<&'a Folder>,
    pub parameters: &'a Parameters,
    pub entries: Entries,
    /// Generated scenes are not validated.
    pub scorer: Option<Scorer<'a>>,
    pub validation: Split<'a>,
    pub fingerprint: String,
    pub best: Option<f64>,
    /// The step of the last checkpoint.
    pub saved: Option<usize>,
}

impl Checkpointer for RunRecords<'_> {
    fn validate(&mut self, losses: &[f32], listener: &mut Listener<'_>) -> Result<()> {
        let Some(scorer) = &self.scorer else { return Ok(()) };
        let scores = scorer.score(
            &self.validation,
            None,
            self.folder.map(|folder| &*folder.path),
            listener,
        )?;
        let (step, score) = (losses.len(), scores.coco.map_or(scores.mean, |coco| coco.ap));
        let is_best = self.best.is_none_or(|best| score >= best);
        if is_best {
            self.best = Some(score);
        }
        if let Some(folder) = self.folder {
            if is_best {
                folder.save_best(self.parameters, &self.entries, step, score, &self.fingerprint)?;
            }
            folder.plot(losses)?;
        }
        listener.tell(Event::Validated { step, scores: &scores, is_best })
    }

    fn save(&mut self, optimizer: &Optimizer, losses: &[f32]) -> Result<()> {
        self.folder.map_or(Ok(()), |folder| folder.save_last(optimizer, &self.entries, losses))?;
        self.saved = Some(losses.len());
        Ok(())
    }
}
