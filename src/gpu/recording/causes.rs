//! Which faults reach which storage of a tape.

/// Where a fault can come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The input or the constant in this slot.
    Storage(usize),
    Command(usize),
}

/// Some causes in order, as a node of [`Causes`]; `None` if there are none.
pub(super) type Set = Option<usize>;

enum Node {
    One(Cause),
    Union(Vec<usize>),
}

/// Sets share their parts, or a chain of launches would take quadratic room.
#[derive(Default)]
pub(super) struct Causes(Vec<Node>);

impl Causes {
    fn add(&mut self, node: Node) -> Set {
        self.0.push(node);
        Some(self.0.len() - 1)
    }

    pub fn one_if(&mut self, applies: bool, cause: Cause) -> Set {
        applies.then(|| self.add(Node::One(cause)))?
    }

    pub fn union(&mut self, sets: impl IntoIterator<Item = Set>) -> Set {
        let mut parts: Vec<_> = sets.into_iter().flatten().collect();
        parts.dedup();
        if parts.len() > 1 { self.add(Node::Union(parts)) } else { parts.pop() }
    }

    /// Each once, where it first occurs.
    pub fn list(&self, set: Set) -> Vec<Cause> {
        let (mut causes, mut pending) = (Vec::new(), Vec::from_iter(set));
        let mut is_seen = vec![false; self.0.len()];
        while let Some(index) = pending.pop() {
            match &self.0[index] {
                _ if std::mem::replace(&mut is_seen[index], true) => {}
                Node::One(cause) => causes.push(*cause),
                Node::Union(parts) => pending.extend(parts.iter().rev()),
            }
        }
        causes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_keeps_its_order_in_linear_room() {
        let (mut causes, mut last) = (Causes::default(), [None; 2]);
        for command in 0..100_000 {
            let own = causes.one_if(true, Cause::Command(command));
            last = [last[1], causes.union([last[0], last[1], own])];
        }
        assert!(causes.0.len() <= 200_000);
        assert!(causes.list(last[1]).into_iter().eq((0..100_000).map(Cause::Command)));
    }
}
