//! Generic resources as Slurm prints them, and the lanes in which the planner counts them.

use crate::conf::Gres;
use crate::model::{FIRST_GRES, LANES, Resources};

/// GPUs of every model, whether or not the cluster has any.
pub const GPUS: usize = FIRST_GRES;

/// Reads a node's list, such as `gpu:a100:2(IDX:0,3),nic:1`.
pub fn of_node(text: &str) -> Vec<Gres> {
    let outside_brackets: String = text.split(['(', ')']).step_by(2).collect();
    outside_brackets.split(',').filter_map(|item| Gres::parse(&item.replace("::", ":"))).collect()
}

/// Reads a job's list, such as `cpu=2,gres/gpu:a100=1`.
pub fn of_job(text: &str) -> Vec<Gres> {
    let items = text.split(',').filter_map(|item| item.strip_prefix("gres/"));
    items.filter_map(|item| Gres::parse(&item.replace('=', ":"))).collect()
}

/// What each lane counts: a name, and a model where one node mixes several.
pub struct Lanes(Vec<(String, Option<String>)>);

impl Lanes {
    pub fn new<'a>(nodes: impl Iterator<Item = &'a [Gres]>) -> Self {
        let mut lanes = indexmap::IndexSet::from([("gpu", None)]);
        for list in nodes {
            for gres in list {
                lanes.insert((gres.name.as_str(), None));
                if list.iter().any(|other| other.name == gres.name && other.model != gres.model) {
                    lanes.insert((gres.name.as_str(), gres.model.as_deref()));
                }
            }
        }
        lanes.sort_by_key(|(_, model)| model.is_some());
        let kept = lanes.into_iter().take(LANES - FIRST_GRES);
        Self(kept.map(|(name, model)| (name.to_owned(), model.map(str::to_owned))).collect())
    }

    pub fn amounts(&self, list: &[Gres]) -> Resources {
        let mut amounts = Resources::NONE;
        for (lane, (name, model)) in self.0.iter().enumerate() {
            let counts = list.iter().filter(|gres| gres.is_a(name, model.as_deref())).map(|gres| gres.count);
            amounts[FIRST_GRES + lane] = counts.fold(0, u64::saturating_add).try_into().unwrap_or(i32::MAX);
        }
        amounts
    }

    pub fn counts(&self, gres: &Gres) -> bool {
        self.0.iter().any(|(name, _)| *name == gres.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models_on_one_node_are_counted_apart_and_together() {
        let node = of_node("gpu:a100:2(S:0,1),gpu:t4:1(S:1),nic:4");
        let lanes = Lanes::new([&node[..]].into_iter());
        assert_eq!(lanes.amounts(&node).0[GPUS..], [3, 4, 2, 1, 0, 0]);
        assert_eq!(lanes.amounts(&of_job("cpu=2,gres/gpu:t4=1")).0[GPUS..], [1, 0, 0, 1, 0, 0]);
        assert_eq!(lanes.amounts(&of_node("gpu:(null):2(IDX:0,3)")).0[GPUS..], [2, 0, 0, 0, 0, 0]);
    }
}
