//! Which ROIs touch each tile of the map: see `shaders/roi/lists.wgsl`.

use super::bins::Bins;
use super::options::Method;
use super::problem::Problem;
use crate::Result;
use crate::gpu::{Axis, Cost, Kernel, Span, Storage};

/// The ROIs in one word of a mask.
pub(super) const WORD: usize = 32;

pub(super) fn cull_kernel(method: Method) -> Kernel {
    Kernel::new("roi/cull").with("method", method.of_bins().name())
}

pub(super) fn lists_kernel() -> Kernel {
    Kernel::new("roi/lists")
}

impl Problem<'_> {
    /// The images, and the rows and columns of tiles of this `side` in the planes of a channel.
    fn tiles(&self, side: usize) -> [usize; 3] {
        let [down, across] = self.planes();
        [self.map[0], down * self.map[2].div_ceil(side), across * self.map[3].div_ceil(side)]
    }

    /// The dimensions of the lists of the ROIs `block`: their words, and then the tiles.
    pub(super) fn list_dims(&self, block: Span, side: usize) -> [usize; 4] {
        let [images, high, wide] = self.tiles(side);
        [block.len().div_ceil(WORD), images, high, wide]
    }

    /// The scratch that lists and masks take for each ROI. Fewer ROIs than a word save none.
    pub(super) fn list_bytes(&self, side: usize) -> u64 {
        let tiles @ [images, high, wide] = self.tiles(side);
        let word = 8 * Cost::product(tiles) + 4 * (Cost::product([images, high]) + wide as u64);
        word.min(self.call.gpu.policy().scratch_bytes).div_ceil(WORD as u64)
    }

    pub(super) fn lists(&self, bins: &Bins, side: usize) -> Result<Storage> {
        let dims @ [words, images, high, wide] = self.list_dims(bins.block, side);
        let (row_masks, column_masks) = (self.masks(bins, side, 0)?, self.masks(bins, side, 1)?);
        let lists = self.call.scratch(2 * dims.iter().product::<usize>())?;
        let names = ["words", "images", "tile_rows", "tile_columns"];
        let axes = std::array::from_fn(|axis| Axis::parallel(names[axis], dims[axis]));
        (self.call.job(lists_kernel(), axes))
            .read("row_masks", &row_masks, [words, images, high], |[w, n, y, _]| [w, n, y])
            .read("column_masks", &column_masks, [words, wide], |[w, _, _, x]| [w, x])
            .write("lists", &lists, dims, |tile| tile)
            .run(|tile| {
                let [words, images, high, wide] = tile.map(Span::len);
                let tiles = Cost::product([images, high, wide]);
                Cost::flat(tiles, 64, 4 * words as u64, words as u64 + 1)
            })?;
        Ok(lists)
    }

    /// A bit for each ROI and strip of tiles along `axis`, set if they meet. Rows (axis 0) have
    /// strips for each image.
    fn masks(&self, bins: &Bins, side: usize, axis: usize) -> Result<Storage> {
        let (block, by_image, all) = (bins.block, axis == 0, self.list_dims(bins.block, side));
        let dims = [all[0], if by_image { all[1] } else { 1 }, all[2 + axis]];
        let masks = self.call.scratch(dims.iter().product())?;
        let edges = [0, self.bin_counts()[0], self.slots()];
        let axes = [
            Axis::parallel("words", dims[0]),
            Axis::parallel("images", dims[1]),
            Axis::parallel("strips", dims[2]),
            Axis::summed("slots", Span::new(edges[axis], edges[axis + 1])),
        ];
        let rois = move |[words, ..]: [Span; 4]| {
            let roi = |word| block.end.min(block.start + WORD * word);
            Span::new(roi(words.start), roi(words.end))
        };
        let slots = Span::all(self.slots());
        self.with_rois(self.call.job(cull_kernel(self.method()), axes), rois)
            .param("block", block)
            .param("strip_cells", side)
            .param("plane_strips", self.map[2 + axis].div_ceil(side))
            .param("by_position", self.settings.by_position)
            .param("first_slot", edges[axis])
            .param("by_image", by_image)
            .read("bins", &bins.storage, [block, slots], move |tile| [rois(tile), tile[3]])
            .write("masks", &masks, dims, |[words, images, strips, _]| [words, images, strips])
            .run(|[words, images, strips, slots]| {
                let steps = (WORD.min(block.len()) * (slots.len() + 2) + 1) as u64;
                let invocations = Cost::product([images.len(), strips.len(), words.len()]);
                Cost::flat(invocations, 64, steps, steps)
            })?;
        Ok(masks)
    }
}
