//! Turning an instrumented launch's status words into an error.

use std::sync::Arc;

use super::Provenance;
use crate::gpu::source::Source;
use crate::gpu::status::Reporter;
use crate::{Error, Result};

// The status word with which `shaders/runtime/checker.wgsl` starts each kind of finding.
const FAULT: usize = 9;
const UNWRITTEN: usize = 12;
const LOOKALIKE: usize = 14;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Action {
    #[default]
    Read,
    Write,
    /// A pointer is passed to a function.
    Pass,
    Loop,
}

/// A place in the shader where something can be found.
#[derive(Default)]
pub(super) struct Site {
    pub action: Action,
    /// The array that is indexed, and the variable that it is part of.
    pub name: String,
    pub root: String,
    pub signed: bool,
    pub span: naga::Span,
}

/// What it takes to read the findings of one kernel.
pub(in crate::gpu) struct Checker {
    pub(super) kernel: String,
    pub(super) source: Source,
    pub(super) sites: Vec<Site>,
    pub(super) custom: bool,
    pub(super) moves_only: bool,
    pub(super) loop_limit: u32,
}

/// A storage as one launch sees it.
pub(in crate::gpu) struct BoundStorage {
    pub binding: String,
    pub writable: bool,
    /// The elements of the storage that lie before the binding.
    pub start: u64,
    pub provenance: Arc<Provenance>,
}

impl Checker {
    /// The reader of one launch's findings.
    pub fn reporter(self: &Arc<Self>, storages: Vec<BoundStorage>) -> Reporter {
        for output in storages.iter().filter(|own| own.writable) {
            let writer = match self.moves_only {
                true => storages.iter().find(|s| !s.writable).and_then(|s| s.provenance.writer()),
                false => None,
            };
            let own = || (self.kernel.clone(), output.binding.clone());
            output.provenance.set_writer(writer.unwrap_or_else(own));
        }
        let checker = Arc::clone(self);
        Arc::new(move |words| checker.read(words, &storages))
    }

    fn read(&self, words: &[u32], storages: &[BoundStorage]) -> Result<()> {
        let found = |kind: usize| words[kind] != 0;
        let lookalike = |own: &BoundStorage| own.provenance.has_lookalike();
        let outputs = || storages.iter().filter(|own| own.writable);
        let allow_lookalikes = || outputs().for_each(|own| own.provenance.allow_lookalike());
        // A copy moves true poison too.
        if found(LOOKALIKE) && (!self.moves_only || storages.iter().any(lookalike)) {
            allow_lookalikes();
        }
        let site = |number: u32| self.sites.get((number as usize).wrapping_sub(1));
        let storage = |site: &Site| storages.iter().find(|own| own.binding == site.root);
        let start = |site: &Site| storage(site).filter(|s| s.binding == site.name).map(|s| s.start);
        if found(FAULT) {
            return Err(match site(words[FAULT]) {
                Some(site) if site.action != Action::Loop => {
                    let (index, length) = (words[FAULT + 1], words[FAULT + 2]);
                    self.out_of_range(site, start(site).unwrap_or(0), index, length)
                }
                site => self.loop_limit(site),
            });
        }
        let Some(site) = site(words[UNWRITTEN]) else { return Ok(()) };
        // Workgroup memory may hold data from any binding.
        if storage(site).map_or_else(|| storages.iter().any(lookalike), lookalike) {
            allow_lookalikes();
            return Ok(());
        }
        let (buffer, index) =
            (site.name.clone(), start(site).unwrap_or(0) + u64::from(words[UNWRITTEN + 1]));
        let message = format!("reads {buffer}[{index}], which was never written{}", self.at(site));
        Err(Error::Unwritten { kernel: self.kernel.clone(), buffer, index, message })
    }

    /// A launch of the library's may be bound to a part of a tensor that begins at `start`.
    fn out_of_range(&self, site: &Site, start: u64, index: u32, length: u32) -> Error {
        // The library's index arithmetic wraps on purpose.
        let signed = site.signed || !self.custom;
        let index = start as i64 + if signed { i64::from(index as i32) } else { i64::from(index) };
        let (buffer, length) = (site.name.clone(), start + u64::from(length));
        let verb = match site.action {
            Action::Write => "writes",
            Action::Pass => "passes a pointer to",
            Action::Read | Action::Loop => "reads",
        };
        let range = match start {
            0 => format!("its length is {length}"),
            _ => format!("this launch is given {start}..{length}"),
        };
        let message = format!("{verb} {buffer}[{index}], out of range: {range}{}", self.at(site));
        Error::OutOfRange { kernel: self.kernel.clone(), buffer, index, length, message }
    }

    /// With no site, it was the driver that ended the loops.
    fn loop_limit(&self, site: Option<&Site>) -> Error {
        const ADVICE: &str = "spread the work over more invocations or launches";
        let message = match site {
            Some(site) => format!(
                "one invocation's loops passed the loop limit of {} iterations; make sure that \
                 they end, {ADVICE}{}{}",
                self.loop_limit,
                if self.custom { ", or raise `loop_limit`" } else { "" },
                self.at(site)
            ),
            None => format!(
                "the driver ended its loops early, at a loop limit of its own (65,535 iterations \
                 in Mesa 22); make sure that they end, {ADVICE}, or update the driver"
            ),
        };
        Error::LoopLimit { kernel: self.kernel.clone(), message }
    }

    fn at(&self, site: &Site) -> String {
        self.source.quote(site.span).unwrap_or_default()
    }
}
