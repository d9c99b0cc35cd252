//! The results of a backward pass, by the names of the weights.

use std::collections::BTreeMap;

use super::{Parameter, Parameters};
use crate::gpu::Call;
use crate::ops::optimize::{Scaled, blend};
use crate::{Gpu, Gradients, Result, Tensor};

type Named = BTreeMap<String, Tensor>;

/// What [`Optimizer::step`](super::Optimizer::step) takes: the gradient of each weight that the
/// loss depends on, and the running statistics that batch norms will have after the step.
#[derive(Clone, Debug)]
pub struct NamedGradients {
    pub(super) gradients: Named,
    pub(super) statistics: Named,
}

/// A batch's part in a running statistic. It travels with the graph, so that a forward pass
/// changes nothing, and a skipped or failed step leaves no trace.
pub(super) struct Observation {
    pub statistic: Parameter,
    pub value: Tensor,
    /// The factors of the old statistic and of `value` in the new one.
    pub factors: [f64; 2],
}

impl Parameters {
    /// Names the gradients of a backward pass. Weights that are frozen, or that the loss does not
    /// depend on, have none. It is an error if no weight has one.
    ///
    /// Call this before the weights change. It is an error if a step, a load or [`Parameter::set`]
    /// has replaced a weight since the forward pass used it.
    pub fn gradients(&self, gradients: &Gradients) -> Result<NamedGradients> {
        let call = Call::new("Parameters::gradients", self.gpu());
        let mut named = NamedGradients { gradients: Named::new(), statistics: Named::new() };
        let observations: Vec<&Observation> = gradients.notes().collect();
        for (name, parameter) in self.all() {
            let mut statistic: Option<Tensor> = None;
            for seen in observations.iter().filter(|seen| seen.statistic.is(&parameter)) {
                let (old, [of_old, of_new]) =
                    (statistic.unwrap_or(parameter.value()), seen.factors);
                let old = Scaled { tensor: &old, factor: of_old };
                let new = Scaled { tensor: &seen.value, factor: of_new };
                statistic = Some(blend(call, Some(old), new)?);
            }
            if let Some(statistic) = statistic {
                named.statistics.insert(name, statistic);
            } else if let Some(gradient) = parameter.gradient(call, gradients)? {
                named.gradients.insert(name, gradient);
            }
        }
        if named.gradients.is_empty() && named.statistics.is_empty() {
            return Err(call.bad_argument(
                "the loss depends on none of these weights; run the model with `Pass::training`, \
                 and leave a layer unfrozen",
            ));
        }
        Ok(named)
    }
}

impl NamedGradients {
    /// The gradient of the weight of this name, if it has one.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.gradients.get(name)
    }

    /// The mean of `parts`, on `gpu`. They may come from replicas on any devices, or from several
    /// batches on one, which accumulates gradients.
    ///
    /// The parts count equally, so scale each loss if a batch splits unevenly. A gradient that a
    /// part lacks counts as zero. Each replica's batch norms see only its part, and each running
    /// statistic is the mean over the parts that have it.
    ///
    /// To train on several devices, build the model once on each, and keep one optimiser:
    ///
    /// ```
    /// use inbounds::nn::{Linear, NamedGradients, Optimizer, Parameters, Pass, Sgd};
    /// use inbounds::{Gpu, Result, Tensor, ops};
    ///
    /// let build = |gpu: &Gpu| -> Result<(Parameters, Linear)> {
    ///     let parameters = Parameters::new(gpu, 7);
    ///     let layer = Linear::builder(2, 1).build(&parameters)?;
    ///     Ok((parameters, layer))
    /// };
    /// # let gpu = Gpu::new()?;
    /// # let (first_gpu, second_gpu) = (gpu.clone(), gpu);
    /// let replicas = [build(&first_gpu)?, build(&second_gpu)?];
    /// let master = &replicas[0].0;
    /// let mut optimizer = Optimizer::sgd(master, Sgd::new(0.1))?;
    ///
    /// // One step. Each replica may run on a thread of its own.
    /// let mut parts = Vec::new();
    /// for (parameters, layer) in &replicas {
    ///     parameters.copy_from(master)?; // moves only what has changed
    ///     let batch = Tensor::full(parameters.gpu(), [4, 2], 1.0f32)?;
    ///     let loss = ops::mean_all(&layer.forward(&batch, Pass::training(0))?)?;
    ///     parts.push(parameters.gradients(&loss.backward()?)?);
    /// }
    /// let report = optimizer.step(NamedGradients::average(master.gpu(), parts)?)?;
    /// assert!(report.skipped.is_none());
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn average(gpu: &Gpu, parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let call = Call::new("NamedGradients::average", gpu);
        let (gradients, statistics): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.gradients, part.statistics)).unzip();
        let count = gradients.len();
        if count == 0 {
            return Err(
                call.bad_argument("there are no gradients to average; give at least one set")
            );
        }
        Ok(Self {
            gradients: means(call, gradients, Some(count))?,
            statistics: means(call, statistics, None)?,
        })
    }
}

/// The sum of the tensors of each name, divided by `count`, or else by how many there are.
fn means(call: Call<'_>, parts: Vec<Named>, count: Option<usize>) -> Result<Named> {
    let mut terms: BTreeMap<String, Vec<Tensor>> = BTreeMap::new();
    for (name, tensor) in parts.into_iter().flatten() {
        terms.entry(name).or_default().push(tensor);
    }
    let mut means = Named::new();
    for (name, terms) in terms {
        let (count, mut sum) = (count.unwrap_or(terms.len()), None::<Tensor>);
        for term in terms {
            let term = term.to_gpu(call.gpu)?;
            if let Some(sum) = &sum {
                call.expect_shape(&format!("{name:?}"), &term, sum.shape(), "the other parts")?;
            }
            sum = Some(match count {
                1 => term,
                _ => {
                    let so_far = sum.as_ref().map(|tensor| Scaled { tensor, factor: 1.0 });
                    blend(call, so_far, Scaled { tensor: &term, factor: (count as f64).recip() })?
                }
            });
        }
        means.extend(sum.map(|sum| (name, sum)));
    }
    Ok(means)
}
