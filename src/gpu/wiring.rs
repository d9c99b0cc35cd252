//! Which of a job's values fills each parameter and binding of its kernel. Names are matched once
//! for each pipeline and each way of describing its job.

use std::sync::Arc;

use super::interface::{Binding, Interface};
use super::job::Description;
use super::pipeline::Pipeline;
use crate::sync::lock;

/// Where a member of `Params` gets its value. The numbers are positions in the job's lists.
#[derive(Clone, Copy)]
pub(super) enum ParamSource {
    First,
    Last,
    Axis(usize),
    Window(usize),
    Param(usize),
}

pub(super) struct Wiring {
    counts: [usize; 3],
    names: Vec<&'static str>,
    /// For each of the kernel's parameters.
    pub sources: Vec<Option<ParamSource>>,
    /// For each of the kernel's bindings, its operand.
    pub operands: Vec<Option<usize>>,
    /// For each of the job's operands.
    pub words_per_element: Vec<usize>,
}

impl Description<'_> {
    fn counts(&self) -> [usize; 3] {
        [self.axes.len(), self.operands.len(), self.params.len()]
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        (self.axes.iter().map(|axis| axis.name))
            .chain(self.operands.iter().map(|operand| operand.name))
            .chain(self.params.iter().map(|param| param.name))
    }
}

impl Wiring {
    fn new(interface: &Interface, job: &Description<'_>) -> Self {
        let operand = |name: &str| job.operands.iter().position(|own| own.name == name);
        let source = |name: &str| match name {
            "first" => Some(ParamSource::First),
            "last" => Some(ParamSource::Last),
            _ => (job.axes.iter().position(|own| own.name == name).map(ParamSource::Axis))
                .or_else(|| operand(name).map(ParamSource::Window))
                .or_else(|| {
                    job.params.iter().position(|own| own.name == name).map(ParamSource::Param)
                }),
        };
        let binding = |name| interface.bindings.iter().find(|binding| binding.name == name);
        Self {
            counts: job.counts(),
            names: job.names().collect(),
            sources: interface.params.iter().map(|param| source(&param.name)).collect(),
            operands: interface.bindings.iter().map(|binding| operand(&binding.name)).collect(),
            words_per_element: (job.operands.iter())
                .map(|operand| binding(operand.name).map_or(1, Binding::words_per_element))
                .collect(),
        }
    }

    /// Names are literals, so their addresses tell them apart.
    fn serves(&self, job: &Description<'_>) -> bool {
        self.counts == job.counts()
            && job.names().zip(&self.names).all(|(name, &own)| std::ptr::eq(name, own))
    }
}

impl Pipeline {
    pub(super) fn wiring(&self, job: &Description<'_>) -> Arc<Wiring> {
        let mut known = lock(&self.wirings);
        if let Some(wiring) = known.iter().find(|wiring| wiring.serves(job)) {
            return Arc::clone(wiring);
        }
        let wiring = Arc::new(Wiring::new(&self.interface, job));
        known.push(Arc::clone(&wiring));
        wiring
    }
}
