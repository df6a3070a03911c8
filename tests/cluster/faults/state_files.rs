//! State files that cannot be read or written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{assert_charged_exactly, assert_schedules, fragile, next_saved_state, saved_state, start_meter};

const SAMPLE: &[u8] = include_bytes!("../../samples/state-v1");
/// Only the sample knows this user.
const SAMPLE_USER: &str = "1001";

#[test]
fn an_unreadable_file_is_kept_aside_and_the_previous_copy_is_used() {
    let mut cluster = fragile("n[1-9]").start();
    let folder = cluster.state_dir().join("balanced");
    let text = String::from_utf8(SAMPLE.into()).unwrap();
    let cases = [
        (text[..text.len() / 2].to_owned(), "damaged or cut short"),
        (text.replace("physics", "phisics"), "damaged or cut short"),
        (text.replacen("state 1 ", "state 2 ", 1), "format version 2"),
        (String::new(), "not a state file"),
    ];
    assert_eq!(cluster.stop_controller(), 0);
    for (index, (bad, complaint)) in cases.iter().enumerate() {
        fs::write(folder.join("state"), bad).unwrap();
        fs::write(folder.join("state.old"), SAMPLE).unwrap();
        let mark = cluster.log().end();
        cluster.start_controller();
        assert_schedules(&cluster);
        assert_eq!(cluster.stop_controller(), 0);

        assert_eq!(cluster.log_since(mark).lines_with(complaint).len(), 1, "{complaint}");
        assert!(saved_state(&cluster).unwrap().history.contains_key(SAMPLE_USER));
        assert_eq!(&fs::read_to_string(folder.join(format!("state.unreadable.{}", index + 1))).unwrap(), bad);
    }

    ["state", "state.old"].iter().for_each(|name| fs::write(folder.join(name), "rubbish").unwrap());
    cluster.start_controller();
    assert_schedules(&cluster);
    assert!(cluster.log().contains("starting without saved usage"));
    assert_eq!(cluster.stop_controller(), 0);
    assert!(!saved_state(&cluster).unwrap().history.contains_key(SAMPLE_USER));
    assert_eq!(fs::read(folder.join("state.old.unreadable.1")).unwrap(), b"rubbish");
}

#[test]
fn a_full_or_read_only_disk_loses_nothing() {
    let mut cluster = fragile("n[1-3]").spy().start();
    let meter = start_meter(&cluster);
    next_saved_state(&cluster);
    let mut started = Vec::new();
    for (order, complaint) in [("disk full", "No space left"), ("disk read-only", "Read-only file system")] {
        // Slurm takes no new batch job while it cannot store the script.
        let (job, mark) = (cluster.sbatch("--hold -t10"), cluster.log().end());
        cluster.inject_until(order, &format!("will keep trying: {complaint}"));
        assert!(saved_state(&cluster).is_some());
        cluster.scontrol(&format!("release {job}"));
        started.push(cluster.wait_started_by_us(job).job);
        cluster.wait_until("Slurm's own save has failed too", || {
            cluster.log_since(mark).lines_with("job_state").iter().any(|line| line.contains(complaint))
        });
        cluster.inject_until("", "usage is being saved again");
    }
    cluster.restart_controller();
    assert!(started.iter().all(|&job| cluster.job(job).is_running()));
    assert_eq!(cluster.log().starts().len(), 3);
    assert_charged_exactly(&cluster, meter);
}

#[test]
fn only_slurm_user_can_read_the_state() {
    let mut cluster = fragile("n1").start();
    next_saved_state(&cluster);
    assert_eq!(cluster.stop_controller(), 0);
    let folder = cluster.state_dir().join("balanced");
    let mode = |name| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "state", "state.old"].map(mode), [0o700, 0o600, 0o600]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}
