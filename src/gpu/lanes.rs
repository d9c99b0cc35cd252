//! How the direct kernels use the lanes of a subgroup.

use super::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lanes {
    /// The lanes that load different factors and broadcast them: 8, 4, or 1 for none.
    pub subgroup_size: usize,
    /// Whether sums are kept in an array, which lets a tile be larger.
    pub in_place: bool,
}

impl Lanes {
    /// No broadcasts, as on a GPU, where lanes that load the same value pay for one load.
    pub const APART: Self = Self::of(1);
    pub const SOFTWARE: [Self; 3] =
        [Self::of(4), Self::of(8), Self { subgroup_size: 8, in_place: true }];

    const fn of(subgroup_size: usize) -> Self {
        Self { subgroup_size, in_place: false }
    }

    /// Whether they share what they load, as a CPU's do.
    pub fn broadcast(self) -> bool {
        self.subgroup_size > 1
    }

    /// Whether kernels move pairs of floats as 64-bit words.
    pub fn has_wide_words(self) -> bool {
        self.subgroup_size == 8
    }

    /// The floats that one load can bring.
    pub fn widest_load(self) -> usize {
        1 + usize::from(self.has_wide_words())
    }
}

impl Kernel {
    pub fn with_lanes(self, lanes: Lanes) -> Self {
        self.with("subgroup_size", lanes.subgroup_size).with("in_place", lanes.in_place)
    }
}
