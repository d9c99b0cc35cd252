//! Cutting an operator's work into launches that fit a device's limits. Needs no device.
//!
//! An operator declares the axes along which it may be cut, the box of each operand that a tile
//! of those axes touches (halo included), and what a tile costs. The planner halves tiles until
//! each one fits.

use smallvec::SmallVec;

use super::region::{Bound, Region};
use super::{Limits, MAX_BINDINGS, Span};

/// The most launches in one plan. At a fifth of a second each, that is many hours of work.
const MAX_LAUNCHES: usize = 1 << 18;

/// A dimension along which work may be cut. Earlier axes are cut first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    /// The `Span` of the shader's `Params` that receives a tile's part of this axis.
    pub(super) name: &'static str,
    pub(super) span: Span,
    granule: usize,
    pub(super) summed: bool,
    /// The terms of the whole sum, which `first` and `last` refer to.
    pub(super) whole: Span,
}

impl Axis {
    /// An axis whose parts write separate outputs. If it is empty, nothing is launched.
    pub fn parallel(name: &'static str, span: impl Into<Span>) -> Self {
        let span = span.into();
        Self { name, span, granule: 1, summed: false, whole: span }
    }

    /// An axis whose parts add to the same outputs, in rising order. The shader's `first` and
    /// `last` say when to start and to finish a sum. If it is empty, there is still one launch.
    pub fn summed(name: &'static str, span: impl Into<Span>) -> Self {
        Self { summed: true, ..Self::parallel(name, span) }
    }

    /// Makes a summed axis one part of the sum over `whole`, whose other parts have their own jobs.
    pub fn part_of(self, whole: impl Into<Span>) -> Self {
        Self { whole: whole.into(), ..self }
    }

    /// Cuts only at multiples of `granule` from the axis's start.
    pub fn granule(self, granule: usize) -> Self {
        Self { granule: granule.max(1), ..self }
    }
}

/// What launching one tile takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// Workgroups in each dimension.
    pub grid: [usize; 3],
    /// At most this many multiply-adds, or their equal in time.
    pub work: u64,
    /// At most this many loop iterations in one invocation, over all its loops. A loop of `n`
    /// rounds counts `n + 1`, and one whose length differs between invocations counts its longest.
    pub steps: u64,
    /// At most this many terms in one `f32` sum. Where runs of terms are summed apart and then
    /// added, the terms of a run and the runs both count, unless the run is short and fixed.
    pub terms: u64,
}

impl Cost {
    /// The work of reading or writing one value in memory.
    pub const ACCESS: u64 = 16;

    /// A product that saturates.
    pub fn product<const N: usize>(factors: [usize; N]) -> u64 {
        factors.iter().fold(1, |product, &factor| product.saturating_mul(factor as u64))
    }

    /// A one-dimensional grid of `invocations` in workgroups of `group`, where each invocation
    /// makes at most `accesses` memory accesses and `steps` loop iterations.
    pub fn flat(invocations: u64, group: usize, accesses: u64, steps: u64) -> Self {
        let groups = usize::try_from(invocations.div_ceil(group as u64)).unwrap_or(usize::MAX);
        let work = invocations.saturating_mul(accesses).saturating_mul(Self::ACCESS);
        Self::new([groups, 1, 1], work, steps)
    }

    pub fn new(grid: [usize; 3], work: u64, steps: u64) -> Self {
        Self { grid, work, steps, terms: 0 }
    }

    /// The same, for a kernel whose longest sum has so many `terms`.
    pub fn summing(self, terms: u64) -> Self {
        Self { terms, ..self }
    }
}

/// A span of each axis.
pub(super) type Tile = SmallVec<[Span; 6]>;

pub(super) type Launches = SmallVec<[Launch; 1]>;

/// A function of a tile.
type OfTile<'a, T> = Box<dyn Fn(&[Span]) -> T + 'a>;

/// An operand, as far as planning needs it.
pub(super) struct View<'a> {
    /// The box that its storage holds.
    pub held: Region,
    /// The words in one element of the shader's array.
    pub words_per_element: usize,
    pub touched: OfTile<'a, Region>,
}

/// How a launch reaches its part of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// It touches none of it.
    Empty,
    /// One binding covers it where it is.
    Direct(Bound),
    /// It is too spread out for one binding, and goes through dense scratch.
    Staged(Region),
}

#[derive(Debug)]
pub(super) struct Launch {
    pub tile: Tile,
    pub cost: Cost,
    pub placements: SmallVec<[Placement; MAX_BINDINGS]>,
}

pub(super) struct Planner<'a> {
    pub axes: &'a [Axis],
    pub views: &'a [View<'a>],
    pub cost: &'a dyn Fn(&[Span]) -> Cost,
    pub limits: Limits,
    /// The most loop steps of work that cannot be split.
    pub loop_cap: u64,
    /// The most bytes of one staged operand.
    pub staging_bytes: u64,
    /// Cutting a summed axis may change the order of a sum, so a plan made because memory is
    /// short must not.
    pub may_cut_sums: bool,
}

/// The limit that a tile is over.
#[derive(Clone, Copy)]
enum Excess {
    Steps,
    Terms,
    Operand(usize),
    Grid(usize),
    Work,
}

impl Planner<'_> {
    /// The launches for `tile`, in order. The error says which limit cannot be met.
    pub fn plan(&self, tile: Tile) -> Result<Launches, String> {
        const TOO_MUCH: &str = "this is too much work for one call; pass it in smaller parts";
        if self.axes.iter().zip(&tile).any(|(axis, span)| !axis.summed && span.is_empty()) {
            return Ok(Launches::new());
        }
        let (mut launches, mut pending) = (Launches::new(), Vec::new());
        let mut whole = Some(tile);
        while let Some(tile) = whole.take().or_else(|| pending.pop()) {
            let cost = (self.cost)(&tile);
            if cost.work / self.limits.submission_work > MAX_LAUNCHES as u64 / 2 {
                return Err(TOO_MUCH.into());
            }
            let mut launch = Launch { tile, cost, placements: SmallVec::new() };
            for view in self.views {
                launch.placements.push(self.place(view, &launch.tile));
            }
            match self.cut(&launch)? {
                Some([first, second]) => pending.extend([second, first]),
                None if launches.len() == MAX_LAUNCHES => return Err(TOO_MUCH.into()),
                None => launches.push(launch),
            }
        }
        Ok(launches)
    }

    fn place(&self, view: &View<'_>, tile: &[Span]) -> Placement {
        let part = (view.touched)(tile);
        if part.len() == 0 {
            return Placement::Empty;
        }
        let bound = view
            .held
            .contains(&part)
            .then(|| view.held.bind(&part, view.words_per_element, &self.limits));
        bound.flatten().map_or(Placement::Staged(part), Placement::Direct)
    }

    fn staged_bytes(&self, operand: usize, placement: Placement) -> u64 {
        match placement {
            Placement::Staged(part) => {
                part.len().saturating_mul(4 * self.views[operand].words_per_element as u64)
            }
            Placement::Empty | Placement::Direct(_) => 0,
        }
    }

    /// The two halves of a launch that is over a limit, or `None` if it may run as it is.
    fn cut(&self, launch: &Launch) -> Result<Option<[Tile; 2]>, String> {
        let Launch { tile, cost, placements } = launch;
        if cost.steps > self.limits.loop_steps {
            match self.shortening_cut(tile, Excess::Steps) {
                None if cost.steps > self.loop_cap => {
                    return Err(format!(
                        "one output needs {} loop steps that cannot be split, and the limit is \
                         {}; use smaller sizes",
                        cost.steps, self.loop_cap
                    ));
                }
                None => {}
                halves => return Ok(halves),
            }
        }
        if cost.terms > self.limits.sum_terms
            && let Some(halves) = self.shortening_cut(tile, Excess::Terms)
        {
            return Ok(Some(halves));
        }
        let most_groups = self.limits.workgroups_per_dimension as usize;
        let too_big =
            |&index: &usize| self.staged_bytes(index, placements[index]) > self.staging_bytes;
        let excess = ((0..placements.len()).find(too_big).map(Excess::Operand)).or_else(|| {
            cost.grid.iter().position(|&groups| groups > most_groups).map(Excess::Grid)
        });
        if let Some(excess) = excess {
            // A cut that does not help yet may let a later one help.
            let halves = self.best_cut(tile, excess).or_else(|| self.cuts(tile).next());
            return halves.map(Some).ok_or_else(|| match excess {
                Excess::Operand(index) => format!(
                    "the smallest piece of this work needs {} bytes of one tensor at once, and \
                     the limit is {}; use smaller sizes or a larger memory budget",
                    self.staged_bytes(index, placements[index]),
                    self.staging_bytes
                ),
                _ => format!(
                    "the smallest piece of this work needs {:?} workgroups, and the limit is \
                     {most_groups}; use smaller sizes",
                    cost.grid
                ),
            });
        }
        let too_long = cost.work > self.limits.submission_work;
        Ok(too_long.then(|| self.best_cut(tile, Excess::Work)).flatten())
    }

    /// Every way to halve `tile`: parallel axes first, then summed ones.
    fn cuts(&self, tile: &[Span]) -> impl Iterator<Item = [Tile; 2]> {
        let axes = || self.axes.iter().enumerate();
        let parallel = axes().filter(|(_, axis)| !axis.summed);
        let summed = axes().filter(|(_, axis)| axis.summed && self.may_cut_sums);
        parallel.chain(summed).filter_map(move |(index, axis)| {
            let granules = tile[index].len().div_ceil(axis.granule);
            let middle = tile[index].start + granules / 2 * axis.granule;
            (granules > 1).then(|| {
                let mut halves = [(); 2].map(|()| Tile::from_slice(tile));
                halves[0][index].end = middle;
                halves[1][index].start = middle;
                halves
            })
        })
    }

    fn measure(&self, tile: &[Span], excess: Excess) -> u64 {
        match excess {
            Excess::Steps => (self.cost)(tile).steps,
            Excess::Terms => (self.cost)(tile).terms,
            Excess::Operand(index) => {
                self.staged_bytes(index, self.place(&self.views[index], tile))
            }
            Excess::Grid(dimension) => (self.cost)(tile).grid[dimension] as u64,
            Excess::Work => (self.cost)(tile).work,
        }
    }

    /// The best cut, or else one after which more cuts of the same axis will help: samples that lie
    /// far apart bound a loop only once its cells are fewer than they are.
    fn shortening_cut(&self, tile: &[Span], excess: Excess) -> Option<[Tile; 2]> {
        self.best_cut(tile, excess).or_else(|| {
            let before = self.measure(tile, excess);
            let helps_in_the_end = |[first, _]: &[Tile; 2]| {
                let shortest =
                    (first.iter().zip(tile).zip(self.axes)).map(|((own, whole), axis)| {
                        if own == whole {
                            *own
                        } else {
                            Span::new(own.start, own.start + axis.granule)
                        }
                    });
                self.measure(&shortest.collect::<Vec<_>>(), excess) < before
            };
            self.cuts(tile).find(helps_in_the_end)
        })
    }

    /// A cut that removes the need for staging, else the first that shrinks the excess by a
    /// quarter, else the one that shrinks it most.
    fn best_cut(&self, tile: &[Span], excess: Excess) -> Option<[Tile; 2]> {
        let before = self.measure(tile, excess);
        let larger = |halves: &[Tile; 2]| {
            self.measure(&halves[0], excess).max(self.measure(&halves[1], excess))
        };
        let scored = self.cuts(tile).map(|halves| (larger(&halves), halves));
        let helpful = scored.filter(|&(after, _)| after < before || before == u64::MAX);
        let good = before - before / 4;
        let best = helpful.min_by_key(|&(after, _)| if after == 0 { 0 } else { after.max(good) });
        best.map(|(_, halves)| halves)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Plans a sum over the channels of a [channels, rows, columns] tensor, with a halo of one row.
    fn plan_stencil(dims: [usize; 3], limits: Limits) -> Result<Launches, String> {
        let [channels, rows, columns] = dims;
        let axes = [
            Axis::summed("channels", channels),
            Axis::parallel("rows", rows),
            Axis::parallel("columns", columns).granule(4),
        ];
        let touched = Box::new(move |tile: &[Span]| {
            let halo = Span::clipped(tile[1].start as i64 - 1, tile[1].end as i64 + 1, rows);
            Region::new([tile[0], halo, tile[2]])
        });
        let views =
            [View { held: Region::new(dims.map(Span::all)), words_per_element: 1, touched }];
        let cost = |tile: &[Span]| {
            let steps = tile[0].len() as u64;
            Cost::flat(Cost::product([tile[1].len(), tile[2].len()]), 8, steps, steps)
                .summing(steps)
        };
        let staging_bytes = limits.binding_bytes;
        Planner {
            axes: &axes,
            views: &views,
            cost: &cost,
            limits,
            loop_cap: u64::MAX,
            staging_bytes,
            may_cut_sums: true,
        }
        .plan(Tile::from_slice(&dims.map(Span::all)))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn launches_fit_and_cover_every_term_once_and_in_order(
            dims in [1..20usize, 1..30usize, 1..40usize],
            chunks in 1..5u64,
            workgroups in 1..9u32,
            loop_steps in 1..25u64,
            sum_terms in 1..25u64,
        ) {
            let limits = Limits {
                binding_bytes: 1024,
                buffer_bytes: 1024 * chunks,
                workgroups_per_dimension: workgroups,
                loop_steps,
                sum_terms,
                submission_work: 20_000,
                ..Limits::webgpu()
            };
            let mut summed = vec![0; dims[1] * dims[2]];
            for Launch { tile, cost, placements } in plan_stencil(dims, limits).unwrap() {
                prop_assert!(cost.grid[0] <= workgroups as usize && cost.steps <= loop_steps);
                prop_assert!(cost.work <= 20_000 && cost.terms <= sum_terms && tile[2].start % 4 == 0);
                for y in tile[1].start..tile[1].end {
                    for x in tile[2].start..tile[2].end {
                        prop_assert_eq!(summed[y * dims[2] + x], tile[0].start);
                        summed[y * dims[2] + x] = tile[0].end;
                    }
                }
                match placements[0] {
                    Placement::Direct(Bound { chunk, offset, bytes, window }) => {
                        prop_assert!(bytes <= 1024 && offset + bytes <= limits.buffer_bytes);
                        let [c, y, x] = [0, 1, 2].map(|axis| tile[axis].end - 1);
                        let inside = c as u32 * window.strides[0] + y as u32 * window.strides[1];
                        let index = u64::from(window.base.wrapping_add(inside + x as u32));
                        prop_assert!(4 * index < bytes);
                        let byte = chunk as u64 * limits.buffer_bytes + offset + 4 * index;
                        prop_assert_eq!(byte as usize, 4 * ((c * dims[1] + y) * dims[2] + x));
                    }
                    Placement::Staged(part) => prop_assert!(4 * part.len() <= 1024),
                    Placement::Empty => prop_assert!(false, "no tile is empty"),
                }
            }
            prop_assert!(summed.iter().all(|&channels| channels == dims[0]));
        }
    }

    #[test]
    fn work_within_the_limits_is_one_launch() {
        assert_eq!(plan_stencil([64, 56, 56], Limits::webgpu()).unwrap().len(), 1);
    }

    #[test]
    fn absurd_work_is_refused_before_it_is_planned() {
        let refusal = plan_stencil([1 << 20, 1 << 20, 1 << 20], Limits::webgpu()).unwrap_err();
        assert!(refusal.contains("too much work"), "{refusal}");
    }
}
