//! What each step trains on. It follows from the seed and the step alone, so a run can resume at
//! any step, and the number of devices does not change it.

/// One example of a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    /// Which example.
    pub index: usize,
    /// For its augmentation, sampling and dropout. No two draws of a run share one.
    pub seed: u64,
    /// For what a whole batch shares.
    pub step_seed: u64,
    /// The share of the run that is done, from 0 to 1.
    pub progress: f64,
}

/// A seed for the use called `purpose`, unrelated to `seed` and to those for other purposes.
pub fn derive_seed(seed: u64, purpose: u64) -> u64 {
    // The finaliser of SplitMix64.
    let mix = |value: u64| {
        let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        value ^ (value >> 31)
    };
    mix(mix(seed.wrapping_add(0x9e37_79b9_7f4a_7c15)).wrapping_add(purpose))
}

/// The batch of `step`, in a run of `steps`. Each pass over the `examples` is in a new order.
pub fn draws(seed: u64, [step, steps]: [usize; 2], batch: usize, examples: usize) -> Vec<Draw> {
    let [order_seed, draw_seed, step_seed] = [0, 1, 2].map(|purpose| derive_seed(seed, purpose));
    let positions: Vec<_> = (step * batch..(step + 1) * batch).collect();
    let passes = positions.chunk_by(|a, b| a / examples == b / examples).flat_map(|positions| {
        let mut order: Vec<_> = (0..examples).collect();
        let pass = (positions[0] / examples) as u64;
        fastrand::Rng::with_seed(derive_seed(order_seed, pass)).shuffle(&mut order);
        positions.iter().map(move |&position| Draw {
            index: order[position % examples],
            seed: derive_seed(draw_seed, position as u64),
            step_seed: derive_seed(step_seed, step as u64),
            progress: step as f64 / steps as f64,
        })
    });
    passes.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_epoch_has_every_example_once_whatever_the_batch() {
        let run = |seed, batch| {
            let all = (0..21 / batch).flat_map(|step| draws(seed, [step, 21 / batch], batch, 7));
            Vec::from_iter(all.map(|draw| (draw.index, draw.seed)))
        };
        let all = run(5, 3);
        assert!(all == run(5, 1) && all == run(5, 21) && all != run(6, 3));
        let mut epochs = Vec::from_iter(
            all.chunks(7).map(|epoch| Vec::from_iter(epoch.iter().map(|draw| draw.0))),
        );
        assert_ne!(epochs[0], epochs[1]);
        epochs.iter_mut().for_each(|epoch| epoch.sort());
        assert_eq!(epochs, [[0, 1, 2, 3, 4, 5, 6]; 3]);
        assert_eq!(
            std::collections::HashSet::<_>::from_iter(all.iter().map(|draw| draw.1)).len(),
            21
        );
    }
}
