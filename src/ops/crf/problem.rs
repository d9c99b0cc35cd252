//! What every mean field shares: the checks of its sizes, and its filters.

use super::embedding::Embedding;
use super::filter::Filter;
use super::lattice::Lattice;
use super::value_check::ValueCheck;
use super::{DenseCrf, both};
use crate::gpu::{Call, Span};
use crate::{Result, Tensor};

/// With this, coordinates fit 31 bits at any theta.
const MAX_SIDE: usize = 1 << 20;
/// With this, the corners of an image can be counted in 31 bits.
const MAX_CELLS: usize = 1 << 28;
/// Small images share their lattices and launches up to this many pixels.
const SLAB_PIXELS: usize = 1 << 18;

/// The images of a batch that are worked on together. No vertex belongs to two of them.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    pub images: Span,
    pub batch: usize,
    pub size: [usize; 2],
}

impl Slab {
    /// The pixels of one image.
    pub fn cells(self) -> usize {
        self.size[0] * self.size[1]
    }

    pub fn pixels(self) -> usize {
        self.images.len() * self.cells()
    }

    /// Its pixels among those of the whole batch.
    pub fn span(self) -> Span {
        self.images.elements(self.cells(), usize::MAX)
    }
}

pub(super) struct Problem<'a> {
    call: Call<'a>,
    image: &'a Tensor,
    /// `[N, L, H, W]`.
    shape: [usize; 4],
    options: DenseCrf,
}

impl<'a> Problem<'a> {
    /// Checks the options, and that `image` fits the argument `name`, which stands for scores of
    /// `shape`.
    pub fn new(
        call: Call<'a>,
        image: &'a Tensor,
        name: &str,
        shape @ [batch, labels, height, width]: [usize; 4],
        options: DenseCrf,
    ) -> Result<Self> {
        options.check(call, name, labels)?;
        call.expect_shape("image", image, &[batch, 3, height, width], name)?;
        image.warn_if_tracked(call.op, "image");
        if height.max(width) > MAX_SIDE || height * width > MAX_CELLS {
            return Err(call.too_large(format!(
                "image is {height} by {width}, and the limits are {MAX_SIDE} on a side and \
                 {MAX_CELLS} pixels; cut it into tiles"
            )));
        }
        call.element_count(&shape)?;
        Ok(Self { call, image, shape, options })
    }

    /// Waits for `checks`. Then builds the spatial and the bilateral filter of each slab in turn,
    /// and hands them to `work`.
    pub fn for_each_slab(
        &self,
        checks: ValueCheck<'_>,
        mut work: impl FnMut(Slab, [Filter; 2]) -> Result<()>,
    ) -> Result<()> {
        let &Self { call, image, shape: [batch, labels, height, width], options } = self;
        let size = [height, width];
        let embeddings = Embedding::both(call, options, size, checks.finish(image)?)?;
        if image.is_empty() {
            return Ok(());
        }
        let images = (SLAB_PIXELS / (height * width)).max(1);
        (0..batch).step_by(images).try_for_each(|start| {
            let slab = Slab { images: Span::new(start, batch.min(start + images)), batch, size };
            let build = |filter: usize| Lattice::build(call, &embeddings[filter], image, slab);
            work(slab, both(|filter| Filter::new(call, build(filter)?, labels))?)
        })
    }
}
