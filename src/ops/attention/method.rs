//! The fused kernels, and which of them a device uses for which sizes.

use super::matrix_check;
use super::problem::{EmptyRows, Problem};
use crate::Result;
use crate::gpu::{Call, Cost, Kernel, Lanes, Matrices};
use crate::ops::matrices;

/// The columns of the values that one workgroup takes. Each such tile computes the scores again.
pub(super) const COLUMNS: usize = 64;
/// Past this width of a head, whole matrix products are faster.
pub(super) const WIDEST: usize = 256;
/// What stands for a weight of 1 in `f16`: the top of its range, so that small weights are kept.
pub(super) const HALF_UNIT: f32 = 32_768.0;
/// The terms of a query that the direct kernel's variants keep in registers.
const DEPTHS: [usize; 2] = [64, 128];
/// The rows of a GPU's tiles, largest first.
const TILES: [usize; 2] = [64, 32];

/// What one launch computes, for each of `batch` heads.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub keys: usize,
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// In registers, for a CPU, which loads so many `words` at once.
    Direct { lanes: Lanes, words: usize, depth: usize },
    /// Through workgroup memory.
    Tiled { rows: usize, half: bool },
    /// The same, on cooperative matrices.
    Matrix(Matrices),
}

impl Method {
    pub const PLAIN_HALF: Self = Self::Tiled { rows: TILES[0], half: true };

    pub fn all() -> impl Iterator<Item = Self> {
        let direct = Lanes::SOFTWARE.into_iter().flat_map(|lanes| {
            let of_words = move |words| DEPTHS.map(|depth| Self::Direct { lanes, words, depth });
            (1..=lanes.widest_load()).flat_map(of_words)
        });
        let tiled = [false, true].into_iter().flat_map(Self::tiled);
        direct.chain(tiled).chain(matrices::all().map(Self::Matrix))
    }

    fn tiled(half: bool) -> [Self; 2] {
        TILES.map(|rows| Self::Tiled { rows, half })
    }

    /// Whether this device has a fused kernel for heads of these widths.
    pub fn takes(call: Call<'_>, problem: &Problem) -> bool {
        let deepest = if call.gpu.policy().lanes.broadcast() { DEPTHS[1] } else { WIDEST };
        (1..=deepest).contains(&problem.depth()) && problem.columns() <= WIDEST
    }

    /// Also compiles those that it would choose for other numbers of heads and rows.
    pub fn choose(call: Call<'_>, sizes: Sizes, lies_in_pairs: bool) -> Result<Self> {
        let policy = call.gpu.policy();
        if policy.lanes.broadcast() {
            let words = if lies_in_pairs { policy.lanes.widest_load() } else { 1 };
            let depth = DEPTHS[usize::from(sizes.depth > DEPTHS[0])];
            return Ok(Self::Direct { lanes: policy.lanes, words, depth });
        }
        let agrees = |matrices| matrix_check::agrees(call, matrices);
        if let Some(matrices) = matrices::checked(call, "attention", agrees)? {
            return Ok(Self::Matrix(matrices));
        }
        let [large, small] = Self::tiled(call.gpu.uses_half());
        call.prepare(&large.kernel())?;
        call.prepare(&small.kernel())?;
        let workgroups = Cost::product(large.grid(sizes));
        let fills = 2 * workgroups >= policy.kernels.filling_workgroups as u64;
        Ok(if fills && 2 * sizes.rows > large.rows() { large } else { small })
    }

    /// The rows that one workgroup takes.
    pub fn rows(self) -> usize {
        match self {
            Self::Direct { .. } => 32,
            Self::Tiled { rows, .. } => rows,
            Self::Matrix(_) => TILES[0],
        }
    }

    /// The keys of one round.
    pub fn keys(self) -> usize {
        if matches!(self, Self::Direct { .. }) { 4 } else { 64 }
    }

    /// The weight of a row's largest score, among so many `keys`.
    pub fn unit(self, keys: usize) -> f32 {
        match self.is_half() {
            true => HALF_UNIT,
            // Weights add up to 1 at most, so sums overflow no sooner than a softmax's would.
            false => 1.0 / keys.next_power_of_two() as f32,
        }
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::Tiled { half: true, .. } | Self::Matrix(_))
    }

    pub fn kernel(self) -> Kernel {
        let kernel = match self {
            Self::Direct { lanes, words, depth } => Kernel::new("attention/direct")
                .with_lanes(lanes)
                .with("words", words)
                .with("depth", depth)
                .with("keys", self.keys()),
            // Each invocation has 4 rows. With 8, NAK spills and FXC takes too long.
            Self::Tiled { rows, half } => {
                Kernel::new("attention/tiled").with("workgroup_size", 4 * rows).with("half", half)
            }
            Self::Matrix(matrices) => matrices::kernel("attention/tiled", matrices),
        };
        EmptyRows::named_in(kernel.with("rows", self.rows()).with("columns", COLUMNS))
    }

    fn grid(self, sizes: Sizes) -> [usize; 3] {
        [sizes.rows.div_ceil(self.rows()), sizes.columns.div_ceil(COLUMNS), sizes.batch]
    }

    pub fn cost(self, sizes: Sizes) -> Cost {
        let (grid, rounds) = (self.grid(sizes), sizes.keys.div_ceil(self.keys()));
        let each_score = sizes.depth + COLUMNS + 2 * Cost::ACCESS as usize;
        let each_row = Cost::product([rounds, self.keys(), each_score])
            + Cost::ACCESS * (sizes.depth + COLUMNS) as u64;
        let work = Cost::product([grid[0], grid[1], grid[2], self.rows()]).saturating_mul(each_row);
        let steps = match self {
            Self::Direct { .. } => {
                sizes.depth.div_ceil(4) + rounds + sizes.columns.min(COLUMNS) + 3
            }
            _ => rounds * (6 * sizes.depth.div_ceil(16) + 49) + 27,
        };
        Cost::new(grid, work, steps as u64).summing(sizes.keys as u64)
    }
}
