//! Places at which a test can make the plugin panic or pause. They are empty in a release build.
//!
//! `BALANCED_FAULTS` names a file, read afresh at each place, with lines of the forms
//! `panic STAGE`, `pause STAGE`, either followed by a job id, and `enlarge RECORD`. A pause lasts
//! until its line is gone.

use super::ffi::globals;

fn is_ordered(action: &str, subject: &str, job: Option<u32>) -> bool {
    cfg!(feature = "fault-injection")
        && std::env::var_os("BALANCED_FAULTS").is_some_and(|path| {
            let order = format!("{action} {subject}");
            let for_job = job.map(|job| format!("{order} {job}"));
            let text = std::fs::read_to_string(path).unwrap_or_default();
            text.lines().any(|line| line == order || Some(line) == for_job.as_deref())
        })
}

#[inline]
pub fn at(stage: &str, job: Option<u32>) {
    // Said over and over, since a test may lift a pause and order it again before we look.
    while is_ordered("pause", stage, job) && !globals::is_shutting_down() {
        log::info!("paused at {stage}");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(!is_ordered("panic", stage, job), "injected fault at {stage}");
}

/// How much larger to take one of Slurm's records for, as if our tree had given it one more field.
pub fn enlargement(record: &str) -> usize {
    if is_ordered("enlarge", record, None) { size_of::<usize>() } else { 0 }
}
