//! A frozen trunk's features, kept on the host so that each is computed once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use inbounds::{Gpu, Tensor};

const DEFAULT_BYTES: usize = 2 << 30;

/// The shape and values of each tensor.
type Entry = Arc<[(Vec<usize>, Vec<f32>)]>;

/// Keeps what comes first, until it is full. Examples come in random order, so replacing entries
/// would gain nothing.
pub struct Cache<K>(Mutex<Contents<K>>);

struct Contents<K> {
    /// Also by the adapter's name, since different cards round differently.
    entries: HashMap<(String, K), Entry>,
    bytes_left: usize,
}

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self::new(DEFAULT_BYTES)
    }
}

impl<K> Cache<K> {
    pub fn new(bytes: usize) -> Self {
        Self(Mutex::new(Contents { entries: HashMap::new(), bytes_left: bytes }))
    }
}

impl<K: Hash + Eq> Cache<K> {
    /// What `compute` gives, which must be untracked and follow from `key` alone.
    pub fn get_or(
        &self,
        gpu: &Gpu,
        key: K,
        compute: impl FnOnce() -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let contents = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (gpu.adapter().name.clone(), key);
        let known = contents().entries.get(&key).cloned();
        if let Some(entry) = known {
            let tensors =
                entry.iter().map(|(shape, values)| Tensor::from_slice(gpu, shape, values));
            return Ok(tensors.collect::<Result<_, _>>()?);
        }
        let tensors = compute()?;
        let bytes = tensors.iter().map(|tensor| tensor.len() * size_of::<f32>()).sum();
        let reserve = |left: &mut usize| left.checked_sub(bytes).map(|rest| *left = rest).is_some();
        if reserve(&mut contents().bytes_left) {
            let copies = tensors.iter().map(|tensor| Ok((tensor.shape().into(), tensor.to_vec()?)));
            let entry = copies.collect::<Result<_>>()?;
            contents().entries.insert(key, entry);
        }
        Ok(tensors)
    }
}
