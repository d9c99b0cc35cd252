//! Greedy suppression of sorted candidates, a block at a time.
//!
//! Each block is settled from the bits of its own pairs, and the boxes that it keeps then clear
//! later candidates. So memory is linear, and only kept boxes are compared with all the rest.

use super::layout::Layout;
use super::overlap::Criterion;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};

const LARGEST_BLOCK: usize = 1024;
/// In `suppress`: the invocations of a workgroup, and the candidates of each.
const WORKGROUP_SIZE: usize = 32;
const HELD: usize = 8;

pub(super) fn kernels(layout: Layout, classes: bool) -> [Kernel; 3] {
    [
        layout.of(Kernel::new("nms/pairs")).with("classes", classes),
        layout.of(Kernel::new("nms/resolve")).with("words", LARGEST_BLOCK / 32),
        layout
            .of(Kernel::new("nms/suppress"))
            .with("classes", classes)
            .with("workgroup_size", WORKGROUP_SIZE)
            .with("held", HELD)
            .with("block", LARGEST_BLOCK),
    ]
}

/// Boxes in falling order of score.
pub(super) struct Candidates {
    pub boxes: Storage,
    /// A word for each: 1 until it is dropped or suppressed, and then 0.
    pub alive: Storage,
    pub has_classes: bool,
    pub layout: Layout,
}

/// The boxes that one block keeps.
struct Kept {
    boxes: Storage,
    count: Storage,
}

/// The boxes that clear later ones: the first `count` in `slots` of `boxes`.
struct Suppressors<'a> {
    boxes: &'a Storage,
    slots: Span,
    count: &'a Storage,
}

fn one<const N: usize>(_: [Span; N]) -> [Span; 1] {
    [Span::all(1)]
}

/// The most boxes whose candidates and pairs each fit one binding. It does not affect the result.
pub(super) fn block_size(call: Call<'_>, layout: Layout) -> usize {
    let room = call.gpu.policy().scratch_bytes.min(call.gpu.limits().binding_bytes) as usize;
    LARGEST_BLOCK.min(room / (4 * layout.words())).min((8 * room).isqrt()) / 32 * 32
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.alive.words()
    }

    /// Compiles what [`settle`](Self::settle) needs for any number of boxes.
    pub fn prepare(&self, call: Call<'_>, criterion: Criterion) -> Result<()> {
        let [pairs, resolve, suppress] = self.kernels();
        let greedy = [pairs, resolve].into_iter().filter(|_| !criterion.fast);
        greedy.chain([suppress]).try_for_each(|kernel| call.prepare(&kernel))
    }

    /// Decides which boxes of `stage` are kept, and clears the later ones that they suppress.
    /// `targets` has every box that is alive, in any order, and is searched in place of the boxes.
    pub fn settle(
        &self,
        call: Call<'_>,
        criterion: Criterion,
        stage: Span,
        targets: Option<&Storage>,
    ) -> Result<()> {
        let size = block_size(call, self.layout);
        let starts = (stage.start..stage.end).step_by(size);
        let mut blocks = starts.map(|start| Span::new(start, stage.end.min(start + size)));
        if criterion.fast {
            // Dropped boxes come last, so they suppress no other.
            let all = call.filled(&[1], size as i32)?;
            return blocks.try_for_each(|slots| {
                let suppressors = Suppressors { boxes: &self.boxes, slots, count: all.storage() };
                self.suppress(call, criterion, suppressors, slots.start, targets)
            });
        }
        let most = size.min(stage.len());
        let conflicts = call.scratch(most.div_ceil(32) * most)?;
        let kept =
            Kept { boxes: call.scratch(most * self.layout.words())?, count: call.scratch(1)? };
        for block in blocks {
            self.find_conflicts(call, criterion, block, &conflicts)?;
            self.resolve(call, block, &conflicts, &kept)?;
            let suppressors =
                Suppressors { boxes: &kept.boxes, slots: block.len().into(), count: &kept.count };
            self.suppress(call, criterion, suppressors, block.end, targets)?;
        }
        Ok(())
    }

    fn kernels(&self) -> [Kernel; 3] {
        kernels(self.layout, self.has_classes)
    }

    fn find_conflicts(
        &self,
        call: Call<'_>,
        criterion: Criterion,
        block: Span,
        conflicts: &Storage,
    ) -> Result<()> {
        let [pairs, ..] = self.kernels();
        let dims @ [words, rows] = [block.len().div_ceil(32), block.len()];
        let axes = [Axis::parallel("words", words), Axis::parallel("rows", rows).granule(64)];
        criterion
            .describe(call.job(pairs, axes))
            .param("block", block)
            .read("candidates", &self.boxes, [self.len()], |_| [block])
            .read("alive", &self.alive, [self.len()], |_| [block])
            .write("conflicts", conflicts, dims, |tile| tile)
            .run(|[words, rows]| Cost {
                grid: [rows.len().div_ceil(64), words.len(), 1],
                work: Cost::product([rows.len(), words.len(), 32]) * self.layout.pair_work(),
                steps: 2 * 33,
                terms: 0,
            })
    }

    fn resolve(&self, call: Call<'_>, block: Span, conflicts: &Storage, kept: &Kept) -> Result<()> {
        let [_, resolve, _] = self.kernels();
        let dims @ [words, rows] = [block.len().div_ceil(32), block.len()];
        let steps = (2 * 33 + words * (2 * 33 + 1) + 1) as u64;
        call.job(resolve, [])
            .param("block", block)
            .read("candidates", &self.boxes, [self.len()], |_| [block])
            .read("conflicts", conflicts, dims, |_| dims.map(Span::all))
            .update("alive", &self.alive, [self.len()], |_| [block])
            .update("kept", &kept.boxes, [rows], |_| [Span::all(rows)])
            .write("kept_count", &kept.count, [1], one)
            .run(|_| Cost::flat(words as u64, LARGEST_BLOCK / 32, steps, steps))
    }

    /// Clears the candidates from the place `start` on that `suppressors` suppress.
    fn suppress(
        &self,
        call: Call<'_>,
        criterion: Criterion,
        suppressors: Suppressors<'_>,
        start: usize,
        targets: Option<&Storage>,
    ) -> Result<()> {
        let [.., suppress] = self.kernels();
        let (slots, later) = (suppressors.slots, Span::new(start, self.len()));
        let boxes = targets.unwrap_or(&self.boxes);
        let len = boxes.words() / self.layout.words();
        let spots = if targets.is_some() { Span::all(len) } else { later };
        let axes = [Axis::parallel("spots", spots).granule(32), Axis::parallel("places", later)];
        let steps = slots.len().div_ceil(WORKGROUP_SIZE) + slots.len().div_ceil(32 / HELD) * 34 + 2;
        criterion
            .describe(call.job(suppress, axes))
            .read("candidates", boxes, [len], |[spots, _]| [spots])
            .param("slots", slots)
            .read("kept", suppressors.boxes, [slots.end], |_| [slots])
            .read("kept_count", suppressors.count, [1], one)
            .update("alive", &self.alive, [self.len()], |[_, places]| [places])
            .run(|[spots, _]| Cost {
                grid: [spots.len().div_ceil(WORKGROUP_SIZE * HELD), 1, 1],
                work: Cost::product([spots.len(), slots.len()]) * self.layout.pair_work(),
                steps: steps as u64,
                terms: 0,
            })
    }
}
