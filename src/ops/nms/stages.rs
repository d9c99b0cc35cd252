//! Suppression in stages of blocks, between which the suppressed boxes are dropped.
//!
//! Each block takes a pass over all later boxes, so their number must follow the boxes that are
//! kept. A stage is at most four times as long as the one before kept boxes, and one that kept
//! none is followed by a compaction, after which the first box is kept.

use super::blocks::{self, Candidates};
use super::layout::Layout;
use super::locality;
use super::overlap::Criterion;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::scan::exclusive_scan;

/// Up to this many blocks, counting the boxes or sorting them by position costs more than it saves.
const FEW_BLOCKS: usize = 4;
/// Stages grow by up to this factor, so that there are few to wait for.
const GROWTH: usize = 4;

pub(super) fn compact_kernel(layout: Layout) -> Kernel {
    layout.of(Kernel::new("nms/compact"))
}

/// The boxes that are alive after a stage.
struct Survivors {
    /// For each box, those before it.
    before: Storage,
    /// Those up to the stage's end, which are kept.
    kept: usize,
    total: usize,
}

impl Candidates {
    /// The same boxes or fewer, of which only those that NMS keeps are alive.
    pub fn suppress_overlaps(mut self, call: Call<'_>, criterion: Criterion) -> Result<Self> {
        let layout = self.layout;
        let mut needed = locality::kernels(layout).into_iter().chain([compact_kernel(layout)]);
        needed.try_for_each(|kernel| call.prepare(&kernel))?;
        self.prepare(call, criterion)?;
        let size = blocks::block_size(call, layout);
        let regroup = |boxes: &Storage, unsettled: usize| {
            (unsettled > FEW_BLOCKS * size).then(|| locality::regroup(call, layout, boxes))
        };

        let mut targets = regroup(&self.boxes, self.len()).transpose()?;
        let (mut start, mut blocks, mut kept) = (0, FEW_BLOCKS, 0);
        loop {
            let stage = Span::new(start, self.len().min(start + blocks * size));
            self.settle(call, criterion, stage, targets.as_ref())?;
            if stage.end == self.len() {
                return Ok(self);
            }
            let survivors = self.survivors(call, stage.end)?;
            let (newly_kept, unsettled) = (survivors.kept - kept, survivors.total - survivors.kept);
            if unsettled == 0 {
                return Ok(self);
            }
            // In Fast NMS every block suppresses, whatever it keeps.
            let useful_blocks = if criterion.fast { blocks } else { newly_kept.min(blocks) };
            (start, blocks, kept) = (stage.end, GROWTH * useful_blocks.max(1), survivors.kept);
            let visited = targets.as_ref().unwrap_or(&self.boxes).words() / layout.words();
            if useful_blocks > 0 && 2 * survivors.total > visited {
                continue;
            }

            drop(targets);
            let boxes = self.compact(call, &survivors, !criterion.fast)?;
            if criterion.fast {
                targets = Some(regroup(&boxes, unsettled).unwrap_or(Ok(boxes))?);
            } else {
                let alive = call.scratch(survivors.total)?;
                call.fill(&alive, 1)?;
                (self, start) = (Self { boxes, alive, ..self }, kept);
                targets = regroup(&self.boxes, unsettled).transpose()?;
            }
        }
    }

    /// Waits for the device. The boxes before `end` are settled, and there is one after them.
    fn survivors(&self, call: Call<'_>, end: usize) -> Result<Survivors> {
        let (scan, both) = (exclusive_scan(call, &self.alive)?, call.scratch(2)?);
        let line = |start, end| [1.into(), 1.into(), 1.into(), 1.into(), Span::new(start, end)];
        let (kept, total, to) = (line(end, end + 1), line(end + 1, end + 2), line(end, end + 2));
        call.copy_box(scan.sums.holding(line(0, self.len())), both.holding(to), kept)?;
        call.copy_box(scan.total.holding(total), both.holding(to), total)?;
        let mut counts = [0u32; 2];
        call.download(&both, bytemuck::cast_slice_mut(&mut counts))?;
        let [kept, total] = counts.map(|count| count as usize);
        Ok(Survivors { before: scan.sums, kept, total })
    }

    /// A copy of the `survivors`. If it `renumbers` them, their places are those in the copy.
    fn compact(&self, call: Call<'_>, survivors: &Survivors, renumbers: bool) -> Result<Storage> {
        let (len, total, words) = (self.len(), survivors.total, self.layout.words());
        let boxes = call.scratch(total * words)?;
        let axes = [Axis::parallel("places", len), Axis::parallel("slots", total)];
        call.job(compact_kernel(self.layout), axes)
            .param("renumbers", renumbers)
            .read("candidates", &self.boxes, [len], super::places)
            .read("alive", &self.alive, [len], super::places)
            .read("alive_before", &survivors.before, [len], super::places)
            .update("survivors", &boxes, [total], |[_, slots]| [slots])
            .run(|[places, _]| Cost::flat(places.len() as u64, 64, 2 * words as u64 + 2, 0))?;
        Ok(boxes)
    }
}
