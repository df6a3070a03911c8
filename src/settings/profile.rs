//! Named sets of settings. Each is ordinary settings, applied on top of `size`.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Size,
    Fifo,
    LargeFirst,
    Balanced,
}

impl Profile {
    pub const NAMES: &[(&str, Profile)] = &[
        ("size", Profile::Size),
        ("fifo", Profile::Fifo),
        ("large-first", Profile::LargeFirst),
        ("balanced", Profile::Balanced),
    ];

    pub fn parameters(self) -> &'static str {
        match self {
            Profile::Size => "",
            Profile::Fifo => "res=0,history=1,queuetime=1,starve_after=0",
            Profile::LargeFirst => "mem=0,walltime=0,disk=0",
            Profile::Balanced => {
                "nodes=0,procs=0,mem=0,walltime=0,disk=0,breadth=10,history=1,queuetime=2,urgency=4000,neglect=1000,\
                 runtime_estimate=history,backfill=shortest,starve_after=3-12:00:00,starve_ratio=3"
            }
        }
    }
}
