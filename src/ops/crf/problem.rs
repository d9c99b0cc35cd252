//! What every mean field shares: the checks of its sizes, and its filters.

use std::sync::Arc;

use super::CrfNormalization;
use super::embedding::Embedding;
use super::filter::Filter;
use super::lattice::Lattice;
use crate::Result;
use crate::gpu::{Call, Span};

/// With this, coordinates fit 31 bits at any theta.
const MAX_SIDE: usize = 1 << 20;
/// The corners of an image's simplices are counted in 31 bits.
const MAX_CORNERS: usize = 6 << 28;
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

/// Checks an image's size for a kernel of so many `features`, among which may be a pixel's place.
pub(super) fn check_image_size(
    call: Call<'_>,
    [height, width]: [usize; 2],
    has_place: bool,
    features: usize,
) -> Result<()> {
    let most = MAX_CORNERS / (features + 1).max(6);
    let limits = match has_place {
        true if height.max(width) > MAX_SIDE || height * width > most => {
            format!("limits are {MAX_SIDE} on a side and {most} pixels")
        }
        false if height * width > most => format!("limit is {most} pixels"),
        _ => return Ok(()),
    };
    Err(call
        .too_large(format!("image is {height} by {width}, and the {limits}; cut it into tiles")))
}

/// A kernel that has been checked and measured: all that its filters are built from.
pub(super) struct Potential {
    pub embedding: Embedding,
    pub normalization: CrfNormalization,
}

/// One slab's filter for each kernel.
pub(super) struct Filters {
    pub slab: Slab,
    pub each: Vec<Filter>,
}

/// For logits of `[N, L, H, W]`. A slab's filters are built only when the iterator reaches it.
pub(super) fn filters_by_slab<'a>(
    call: Call<'a>,
    [batch, labels, height, width]: [usize; 4],
    potentials: &'a [Potential],
) -> impl Iterator<Item = Result<Arc<Filters>>> + 'a {
    let (size, cells) = ([height, width], height * width);
    let images = (SLAB_PIXELS / cells.max(1)).max(1);
    (0..if cells == 0 { 0 } else { batch }).step_by(images).map(move |start| {
        let slab = Slab { images: Span::new(start, batch.min(start + images)), batch, size };
        let build = |Potential { embedding, normalization }: &Potential| {
            Filter::new(call, Lattice::build(call, embedding, slab)?, *normalization, labels)
        };
        Ok(Arc::new(Filters { slab, each: potentials.iter().map(build).collect::<Result<_>>()? }))
    })
}
