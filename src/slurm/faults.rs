//! Places at which a test can make the plugin panic or pause. They are empty in a release build.
//!
//! `BALANCED_FAULTS` names a file, read afresh at each place, with lines of the forms
//! `panic STAGE`, `panic STAGE JOB` and `pause STAGE`. A pause lasts until its line is gone.

#[cfg(not(feature = "fault-injection"))]
pub fn at(_stage: &str, _job: Option<u32>) {}

#[cfg(feature = "fault-injection")]
pub fn at(stage: &str, job: Option<u32>) {
    use super::ffi::globals;

    let Some(path) = std::env::var_os("BALANCED_FAULTS") else { return };
    let is_ordered = |action: &str| {
        let orders = [Some(format!("{action} {stage}")), job.map(|job| format!("{action} {stage} {job}"))];
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        text.lines().any(|line| orders.iter().flatten().any(|order| order == line))
    };
    if is_ordered("pause") {
        log::info!("paused at {stage}");
        while is_ordered("pause") && !globals::is_shutting_down() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
    assert!(!is_ordered("panic"), "injected fault at {stage}");
}
