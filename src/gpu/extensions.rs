//! Per-device state whose types the runtime does not know.

use std::any::Any;
use std::sync::OnceLock;

/// One value of each type. The list only grows, so reading takes no lock that a fork could strand.
#[derive(Default)]
pub(super) struct Extensions(OnceLock<Box<Node>>);

struct Node {
    value: Box<dyn Any + Send + Sync>,
    rest: Extensions,
}

impl Extensions {
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        let new = || Box::new(Node { value: Box::<T>::default(), rest: Self::default() });
        let node = self.0.get_or_init(new);
        node.value.downcast_ref().unwrap_or_else(|| node.rest.get())
    }
}
