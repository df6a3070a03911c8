//! Preemption by QOS.

use super::{enforcing, gets_to_run, obstacle, on_both, with_account};
use crate::drop_in::emulated;

#[test]
fn a_qos_preempts_only_whom_and_when_the_site_allows() {
    let config = enforcing(emulated("n[1-8]", "CPUs=1"))
        .set("PreemptType", "preempt/qos")
        .set("PreemptMode", "CANCEL")
        .sacctmgr("add qos low")
        .sacctmgr("add qos graceful GraceTime=600")
        .sacctmgr("add qos sheltered PreemptExemptTime=10:00")
        .sacctmgr("add qos peers PreemptMode=within,cancel")
        .sacctmgr("add qos high Preempt=low,graceful,sheltered");
    on_both(with_account(config, "capped", "GrpJobs=0"), |cluster| {
        // The victim, the preemptor, whether the victim is told to go, and whether it goes at once.
        let cases = [
            ("--qos=low", "--qos=high", true, true),
            ("--qos=normal", "--qos=high", false, false),
            ("--qos=graceful", "--qos=high", true, false),
            ("--qos=sheltered", "--qos=high", false, false),
            ("--qos=peers --priority=100", "--qos=peers --priority=200", true, true),
            ("--qos=peers --priority=200", "--qos=peers --priority=100", false, false),
        ];
        let submit =
            |node: usize, options: &str| cluster.sbatch(&format!("-Aopen -t600 -wn{node} {options}"));
        for (node, case @ (victim, preemptor, is_told, goes)) in (1..).zip(cases) {
            let victim = cluster.wait_running(submit(node, victim)).id();
            let preemptor = submit(node, preemptor);
            if goes {
                cluster.wait_running(preemptor);
            } else {
                assert!(!gets_to_run(cluster, preemptor), "{case:?}");
            }
            let victim = cluster.job(victim);
            assert_eq!(
                (victim.time("PreemptTime").is_some(), !victim.is_running()),
                (is_told, goes),
                "{case:?}"
            );
            cluster.cancel(preemptor);
        }

        let victim = cluster.wait_running(submit(8, "--qos=low")).id();
        assert_eq!(obstacle(cluster, submit(8, "--qos=high -Acapped")), "AssocGrpJobsLimit");
        assert!(cluster.job(victim).is_running(), "a job that a limit holds preempts nobody");
    });
}
