//! Asks Slurm's accounting limits about a job before any nodes are chosen for it.

use crate::slurm::ffi::{Chosen, Held, sys};

/// Whether the accounting limits allow the least that the job could be given.
pub fn limits_allow(held: &Held, job: &Chosen) -> bool {
    let (details, partition) = (job.details, job.choice.partition);
    let takes_whole_nodes =
        details.whole_node() & sys::WHOLE_NODE_REQUIRED != 0 || partition.max_share() == 0;
    let smallest_node = || {
        partition.node_bitmap()?.ones().filter_map(|node| held.node(node)).map(|node| node.cpus_efctv()).min()
    };
    let whole =
        takes_whole_nodes.then(smallest_node).flatten().unwrap_or(0).saturating_mul(details.min_nodes());
    job.limits_allow(held, details.min_cpus().max(whole), details.min_nodes())
}

/// Whether the limits allow each component beside those before it.
pub fn limits_allow_together(held: &Held, components: &[Chosen]) -> bool {
    let mut trials = Vec::new();
    components.iter().enumerate().all(|(index, component)| {
        let allows = limits_allow(held, component);
        if allows && index + 1 < components.len() {
            trials.push(component.try_out(
                held,
                **component,
                component.details.min_cpus(),
                component.details.min_nodes(),
            ));
        }
        allows
    })
}
