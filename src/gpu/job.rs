//! How an operator describes one kernel's work to the runtime.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::plan::View;
use super::region::Region;
use super::status::Reporter;
use super::{Axis, Call, Cost, Kernel, MAX_BINDINGS, Span, Storage};
use crate::Result;

/// The values of a job's parameters, end to end.
pub(crate) type Words = SmallVec<[u32; 64]>;

/// A value for a member of a shader's `Params`.
pub(crate) trait Param {
    fn append_to(self, words: &mut Words);
}

macro_rules! scalar_params {
    ($($type:ty => $word:expr),*) => {$(
        impl Param for $type {
            fn append_to(self, words: &mut Words) {
                words.push($word(self));
            }
        }
    )*};
}

// Sizes are checked to fit 31 bits when tensors and options are made. Signed values are passed
// in two's complement, so a shader may read them as `i32` or let `u32` arithmetic wrap.
scalar_params!(
    u32 => u32::from, bool => u32::from, f32 => f32::to_bits,
    usize => |value| value as u32, i64 => |value| value as u32
);

impl<T: Param, const N: usize> Param for [T; N] {
    fn append_to(self, words: &mut Words) {
        self.into_iter().for_each(|value| value.append_to(words));
    }
}

impl Param for Span {
    fn append_to(self, words: &mut Words) {
        [self.start, self.end].append_to(words);
    }
}

pub(super) struct NamedParam {
    pub name: &'static str,
    /// Where it lies among the job's words.
    pub words: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Update,
}

pub(super) struct Operand<'a> {
    pub name: &'static str,
    pub storage: Option<&'a Storage>,
    pub access: Access,
}

/// A job with its number of axes erased.
pub(super) struct Description<'a> {
    pub call: Call<'a>,
    pub kernel: Kernel,
    pub axes: SmallVec<[Axis; 6]>,
    // A `SmallVec` would make `'a` invariant.
    pub operands: Vec<Operand<'a>>,
    pub views: Vec<View<'a>>,
    pub params: SmallVec<[NamedParam; 20]>,
    pub words: Words,
    pub reporter: Option<Reporter>,
    pub may_stage: bool,
}

/// One kernel over `N` axes. The runtime cuts it to fit the device, so the shader works on any
/// tile of those axes, in the coordinates of the whole.
///
/// Everything is matched to the shader by name. An axis fills the `Span` of its name in `Params`.
/// An operand fills the binding of its name, and the `Window` of that name. `first` and `last`
/// are 1 in the launches that start and end the summed axes. Names that the shader does not
/// declare are ignored.
#[must_use]
pub(crate) struct Job<'a, const N: usize>(pub(super) Box<Description<'a>>);

impl<'a> Call<'a> {
    pub fn job<const N: usize>(self, kernel: Kernel, axes: [Axis; N]) -> Job<'a, N> {
        Job(Box::new(Description {
            call: self,
            kernel,
            axes: SmallVec::from_slice(&axes),
            operands: Vec::with_capacity(MAX_BINDINGS),
            views: Vec::with_capacity(MAX_BINDINGS),
            params: SmallVec::new(),
            words: SmallVec::new(),
            reporter: None,
            may_stage: true,
        }))
    }
}

fn spans<const N: usize>(tile: &[Span]) -> [Span; N] {
    std::array::from_fn(|axis| tile[axis])
}

impl<'a, const N: usize> Job<'a, N> {
    #[inline]
    pub fn param(mut self, name: &'static str, value: impl Param) -> Self {
        let start = self.0.words.len();
        value.append_to(&mut self.0.words);
        let words = start as u32..self.0.words.len() as u32;
        self.0.params.push(NamedParam { name, words });
        self
    }

    /// An input, seen as an array of `dims`, of which a tile touches the box that `touched` gives.
    ///
    /// `dims` count elements of the shader's array, such as `vec4`s. They may be spans, for
    /// scratch that holds only that box of a larger whole. An absent input is bound to a
    /// placeholder, which the shader must not read.
    pub fn read<const RANK: usize>(
        self,
        name: &'static str,
        storage: impl Into<Option<&'a Storage>>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.operand(Operand { name, storage: storage.into(), access: Access::Read }, dims, touched)
    }

    /// An output. The launch that is `first` must write all of its box; later ones may read it.
    pub fn write<const RANK: usize>(
        self,
        name: &'static str,
        storage: impl Into<Option<&'a Storage>>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.operand(
            Operand { name, storage: storage.into(), access: Access::Write },
            dims,
            touched,
        )
    }

    /// An output that keeps its contents wherever the kernel does not write.
    pub fn update<const RANK: usize>(
        self,
        name: &'static str,
        storage: impl Into<Option<&'a Storage>>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.operand(
            Operand { name, storage: storage.into(), access: Access::Update },
            dims,
            touched,
        )
    }

    fn operand<const RANK: usize>(
        mut self,
        operand: Operand<'a>,
        dims: [impl Into<Span>; RANK],
        touched: impl Fn([Span; N]) -> [Span; RANK] + 'a,
    ) -> Self {
        self.0.views.push(View {
            held: Region::new(dims.map(Into::into)),
            words_per_element: 1,
            touched: match operand.storage {
                Some(_) => Box::new(move |tile| Region::new(touched(spans(tile)))),
                None => Box::new(|_| Region::new([Span::all(0); RANK])),
            },
        });
        self.0.operands.push(operand);
        self
    }

    /// Reads the first eight `status` words of each launch in which the shader set any, once it
    /// has run. An error propagates to the launch's outputs and all that is computed from them.
    ///
    /// `report` runs on whichever thread next waits or flushes, and must not use the device. Its
    /// warnings are given by the thread that made the launch.
    pub fn on_report(
        mut self,
        report: impl Fn(&[u32]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.reporter = Some(Arc::new(move |words| match &words[..8] {
            [0, 0, 0, 0, 0, 0, 0, 0] => Ok(()),
            words => report(words),
        }));
        self
    }

    /// Plans the launches and records them. They run later, in order.
    pub fn run(mut self, cost: impl Fn([Span; N]) -> Cost + 'a) -> Result<()> {
        self.0.execute(&|tile| cost(spans(tile)))
    }
}
