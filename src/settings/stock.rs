//! What we take from Slurm's own `SchedulerParameters`.

use crate::model::Seconds;

/// The options that only capped or paced sched/backfill's work.
const NOT_NEEDED: &[&str] = &[
    "bf_continue",
    "bf_hetjob_immediate",
    "bf_interval",
    "bf_job_part_count_reserve",
    "bf_max_job_test",
    "bf_max_time",
    "bf_node_space_size",
    "bf_one_resv_per_job",
    "bf_resolution",
    "bf_running_job_reserve",
    "bf_topopt_enable",
    "bf_topopt_iterations",
    "bf_window",
    "bf_window_linear",
    "bf_yield_interval",
    "bf_yield_rpc_cnt",
    "bf_yield_sleep",
];

/// A limit of 0 is no limit, as in Slurm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StockOptions {
    pub max_jobs_per_user: u32,
    pub max_jobs_per_partition: u32,
    pub max_jobs_per_user_and_partition: u32,
    pub max_jobs_per_association: u32,
    pub max_backfill_starts: u32,
    pub max_array_reservations: u32,
    pub min_age_to_reserve: Seconds,
    pub min_priority_to_reserve: u32,
    /// No cycle runs while this many RPCs are being served.
    pub max_rpcs: u32,
    /// `min`, `max` or `avg`: how a heterogeneous job's components rank together.
    pub het_priority: String,
    /// A job held by a limit still blocks the jobs below it.
    pub limits_block: bool,
    pub soft_time_min: bool,
    pub magnetic_may_reserve: bool,
    pub main_scheduler: bool,
    /// The options present that we have no use for.
    pub not_needed: Vec<&'static str>,
}

impl StockOptions {
    pub fn parse(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        let value = |key: &str| {
            let mut items = text.split(',').map(|item| item.split_once('=').unwrap_or((item, "")));
            items.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let given = |key: &str| value(key).and_then(|value| value.parse::<u32>().ok());
        let count = |key: &str| given(key).unwrap_or(0);
        let per_association = count("bf_max_job_assoc");
        Self {
            max_jobs_per_user: if per_association == 0 { count("bf_max_job_user") } else { 0 },
            max_jobs_per_partition: count("bf_max_job_part"),
            max_jobs_per_user_and_partition: count("bf_max_job_user_part"),
            max_jobs_per_association: per_association,
            max_backfill_starts: count("bf_max_job_start"),
            max_array_reservations: given("bf_max_job_array_resv").unwrap_or(20),
            min_age_to_reserve: count("bf_min_age_reserve").into(),
            min_priority_to_reserve: count("bf_min_prio_reserve"),
            max_rpcs: count("max_rpc_cnt").max(count("max_rpc_count")),
            het_priority: value("bf_hetjob_prio").unwrap_or("min").to_owned(),
            limits_block: value("assoc_limit_stop").is_some(),
            soft_time_min: value("time_min_as_soft_limit").is_some(),
            magnetic_may_reserve: value("bf_allow_magnetic_slot").is_some(),
            main_scheduler: value("sched_interval") != Some("-1"),
            not_needed: NOT_NEEDED.iter().copied().filter(|key| value(key).is_some()).collect(),
        }
    }
}
