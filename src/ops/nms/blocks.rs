//! Greedy suppression of sorted candidates, a block at a time.
//!
//! Each block is settled from the bits of its own pairs, and the boxes that it keeps then clear
//! later candidates. So memory is linear, and only kept boxes are compared with all the rest.

use super::locality;
use super::overlap::Criterion;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage, kernel};

/// The words in a `Candidate` of `shaders/nms/candidate.wgsl`.
pub(super) const CANDIDATE_WORDS: usize = 8;
const LARGEST_BLOCK: usize = 1024;
/// In `suppress`: the invocations of a workgroup, and the candidates of each.
const LANES: usize = 32;
const HELD: usize = 8;
/// Up to this many blocks, sorting by position costs more than it saves.
const FEW_BLOCKS: usize = 4;
/// The work of comparing two boxes, with room for many close calls.
const PAIR_WORK: u64 = 64;

pub(super) fn kernels(classes: bool) -> [Kernel; 3] {
    [
        kernel!("nms/pairs", "shared/order", "nms/candidate", "nms/wide", "nms/upright")
            .with("classes", classes.into()),
        kernel!("nms/resolve", "nms/candidate").with("words", LARGEST_BLOCK / 32),
        kernel!("nms/suppress", "shared/order", "nms/candidate", "nms/wide", "nms/upright")
            .with("classes", classes.into())
            .with("lanes", LANES)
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
}

/// The boxes that one block keeps.
struct Kept {
    boxes: Storage,
    count: Storage,
}

fn one<const N: usize>(_: [Span; N]) -> [Span; 1] {
    [Span::all(1)]
}

/// The most boxes whose candidates and pairs each fit one binding. It does not affect the result.
fn block_size(call: Call<'_>) -> usize {
    let room = call.gpu.scratch_limit().min(call.gpu.limits().binding_bytes) as usize;
    LARGEST_BLOCK.min(room / (4 * CANDIDATE_WORDS)).min((8 * room).isqrt()) / 32 * 32
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.alive.words()
    }

    /// Leaves alive only the boxes that NMS keeps.
    pub fn thin(&self, call: Call<'_>, criterion: Criterion) -> Result<()> {
        let mut needed = kernels(self.has_classes).into_iter().chain(locality::kernels());
        needed.try_for_each(|kernel| call.prepare(&kernel))?;
        let size = block_size(call);
        let is_many = self.len() > FEW_BLOCKS * size;
        let regrouped = is_many.then(|| locality::regroup(call, self)).transpose()?;
        let most = size.min(self.len());
        let victims = call.scratch(most.div_ceil(32) * most)?;
        let kept = Kept { boxes: call.scratch(most * CANDIDATE_WORDS)?, count: call.scratch(1)? };
        for index in 0..self.len().div_ceil(size) {
            let block = Span::new(index, index + 1).elements(size, self.len());
            self.find_victims(call, criterion, block, &victims)?;
            self.resolve(call, block, &victims, &kept)?;
            self.suppress_after(call, criterion, block, &kept, regrouped.as_ref())?;
        }
        Ok(())
    }

    fn find_victims(
        &self,
        call: Call<'_>,
        criterion: Criterion,
        block: Span,
        victims: &Storage,
    ) -> Result<()> {
        let [pairs, ..] = kernels(self.has_classes);
        let dims @ [words, rows] = [block.len().div_ceil(32), block.len()];
        let axes = [Axis::parallel("words", words), Axis::parallel("rows", rows).granule(64)];
        criterion
            .describe(call.job(pairs, axes))
            .param("block", block)
            .read("candidates", &self.boxes, [self.len()], |_| [block])
            .read("alive", &self.alive, [self.len()], |_| [block])
            .write("victims", victims, dims, |tile| tile)
            .run(|[words, rows]| Cost {
                grid: [rows.len().div_ceil(64), words.len(), 1],
                work: Cost::product([rows.len(), words.len(), 32]) * PAIR_WORK,
                steps: 2 * 33,
            })
    }

    fn resolve(&self, call: Call<'_>, block: Span, victims: &Storage, kept: &Kept) -> Result<()> {
        let [_, resolve, _] = kernels(self.has_classes);
        let dims @ [words, rows] = [block.len().div_ceil(32), block.len()];
        let steps = (2 * 33 + words * (2 * 33 + 1) + 1) as u64;
        call.job(resolve, [])
            .param("block", block)
            .read("candidates", &self.boxes, [self.len()], |_| [block])
            .read("victims", victims, dims, |_| dims.map(Span::all))
            .update("alive", &self.alive, [self.len()], |_| [block])
            .update("kept", &kept.boxes, [rows], |_| [Span::all(rows)])
            .write("kept_count", &kept.count, [1], one)
            .run(|_| Cost::flat(words as u64, LARGEST_BLOCK / 32, steps, steps))
    }

    fn suppress_after(
        &self,
        call: Call<'_>,
        criterion: Criterion,
        block: Span,
        kept: &Kept,
        regrouped: Option<&Storage>,
    ) -> Result<()> {
        let [.., suppress] = kernels(self.has_classes);
        let later = Span::new(block.end, self.len());
        let (boxes, spots) = match regrouped {
            Some(boxes) => (boxes, Span::all(self.len())),
            None => (&self.boxes, later),
        };
        let axes = [Axis::parallel("spots", spots).granule(32), Axis::parallel("places", later)];
        let steps = block.len().div_ceil(LANES) + block.len().div_ceil(32 / HELD) * 34 + 2;
        criterion
            .describe(call.job(suppress, axes))
            .read("candidates", boxes, [self.len()], |[spots, _]| [spots])
            .read("kept", &kept.boxes, [block.len()], |_| [Span::all(block.len())])
            .read("kept_count", &kept.count, [1], one)
            .update("alive", &self.alive, [self.len()], |[_, places]| [places])
            .run(|[spots, _]| Cost {
                grid: [spots.len().div_ceil(LANES * HELD), 1, 1],
                work: Cost::product([spots.len(), block.len()]) * PAIR_WORK,
                steps: steps as u64,
            })
    }
}
