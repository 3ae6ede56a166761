use std::sync::Arc;

use super::pen::Pen;
use super::tally::Tally;
use super::{Node, NodeId, Store};
use crate::sync::{MutexGuard, lock};

/// One writer's tallies, by node. The nodes hold them too, so a snapshot needs nothing from here.
#[derive(Debug, Default)]
pub(crate) struct Shard {
    /// The name of the thread that writes it now.
    pub(crate) thread: Arc<str>,
    /// `None` also where memory did not allow one, so that the node's shared tally is used.
    tallies: Vec<Option<Arc<Tally>>>,
    /// The nodes that it has written to.
    nodes: Vec<Option<Arc<Node>>>,
}

impl Shard {
    /// The pen of a node that this shard has a tally of its own for.
    #[inline(always)]
    pub(crate) fn warm<'a>(&'a self, store: &'a Store, node: NodeId) -> Option<Pen<'a>> {
        let tally = self.tallies.get(node as usize)?.as_deref()?;
        Some(Pen { store, shard: self, tally })
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, store: &Store, node: NodeId, write: impl FnOnce(Pen<'_>)) {
        match self.warm(store, node) {
            Some(pen) => write(pen),
            None => self.write_slowly(store, node, write),
        }
    }

    #[cold]
    #[inline(never)]
    fn write_slowly(&mut self, store: &Store, id: NodeId, write: impl FnOnce(Pen<'_>)) {
        self.meet(store, id);
        if let Some(pen) = self.warm(store, id) {
            write(pen);
        } else if let Some(node) = self.node(id)
            && let Some(tally) = &*shared_tally(store, node)
        {
            write(Pen { store, shard: self, tally });
        }
    }

    pub(super) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id as usize)?.as_deref()
    }

    fn meet(&mut self, store: &Store, id: NodeId) {
        if self.node(id).is_none()
            && let Some(node) = store.node(id)
        {
            let (at, known) = (id as usize, self.nodes.len().max(id as usize + 1));
            self.tallies.resize(known, None);
            self.nodes.resize(known, None);
            let affordable = store.shared.budget.afford_own(size_of::<Tally>());
            self.tallies[at] = affordable.then(|| node.new_tally());
            self.nodes[at] = Some(node);
        }
    }
}

fn shared_tally<'a>(store: &Store, node: &'a Node) -> MutexGuard<'a, Option<Arc<Tally>>> {
    let mut turn = lock(&node.shared_tally);
    turn.get_or_insert_with(|| {
        store.shared.budget.charge(size_of::<Tally>());
        node.new_tally()
    });
    turn
}
