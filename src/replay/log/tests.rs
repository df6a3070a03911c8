use super::*;

fn read(text: &str) -> Log {
    Log::read(text.as_bytes(), &TimeZone::UTC).unwrap()
}

fn refusal(source: impl Read) -> String {
    Log::read(source, &TimeZone::UTC).unwrap_err().to_string()
}

fn ids(log: &Log) -> Vec<&str> {
    log.jobs.iter().map(|job| &*job.id).collect()
}

fn numbers(report: &LineReport) -> Vec<u64> {
    report.first.iter().map(|broken| broken.line).collect()
}

const SWF: &str = "\
;MaxNodes: 8 (of 12)
; MaxProcs: 16

1 100 5 60.4 4 12.5 -1 -1 600 -1 1 7 3 -1 2 -1 -1 -1
2 50 -1 30 4 -1 -1 8 2147483647 -1 1 7 3 -1 2 -1 -1 -1
3 60 0 0 4 -1 -1 4 600 -1 5 7 3 -1 2 -1 -1 -1
4 60 0 10 -1 -1 -1 -1 600 -1 5 7 3 -1 2 -1 -1 -1
5 60 0 10 1 -1 -1 1 -1 -1 5 7 3 -1 2 -1 -1 -1
6 60 0 NaN 1 -1 -1 1 600 -1 5 7 3 -1 2 -1 -1 -1
7 60 0 10
";

#[test]
fn swf_jobs_are_read_sorted_and_counted() {
    let log = read(SWF);
    assert_eq!(log.procs, Some(16));
    let facts: Vec<_> =
        log.jobs.iter().map(|job| (&*job.id, job.cpus, job.runtime, job.recorded_start)).collect();
    assert_eq!(facts, [("2", 8, 30, None), ("1", 4, 60, Some(105))]);
    assert_eq!(log.left_out, [(Cause::NoWidth, 1), (Cause::NoRuntime, 1), (Cause::NoLimit, 1)].into());
    assert_eq!(numbers(&log.broken), [9, 10]);
    assert_eq!(read(&SWF.replace("MaxProcs", "Note")).procs, Some(8));
}

const SACCT: &str = "\
Timelimit|User|JobID|Submit|Eligible|Start|End|AllocTRES|State
1-00:00:00|zoë|7_2|1970-01-01T00:01:00|1970-01-01T00:02:00|1970-01-01T00:03:00|1970-01-01T00:13:00|cpu=8,gres/gpu=2,gres/gpu:a100=2,mem=1.50G,node=2|COMPLETED
||7_2.batch|1970-01-01T00:03:00|1970-01-01T00:03:00|1970-01-01T00:03:00|1970-01-01T00:13:00|cpu=4,node=1|COMPLETED
Partition_Limit|bo|8+0|200|Unknown|200|300|cpu=1|FAILED
UNLIMITED|bo|9|300|300|300|400|cpu=1|CANCELLED by 0
10:00|bo|10_[1-5]|300|300|Unknown|Unknown||PENDING
10:00|bo|11|300|300|None|400||CANCELLED by 0
10:00|bo|12|300|300|300|Unknown|cpu=1|RUNNING
";

#[test]
fn sacct_rows_become_jobs() {
    let log = read(SACCT);
    assert_eq!(ids(&log), ["7_2", "8+0", "9"]);
    let job = &log.jobs[0];
    assert_eq!((job.submit, job.eligible, job.recorded_start, job.runtime), (60, 120, Some(180), 600));
    assert_eq!((job.cpus, job.nodes, job.memory), (8, Some(2), Memory::TotalMb(1536)));
    assert_eq!(
        job.gres.iter().map(|&(name, count)| (log.names.text(name), count)).collect::<Vec<_>>(),
        [("gpu", 2)]
    );
    assert_eq!(log.names.text(job.user), "zoë");
    let limits: Vec<_> = log.jobs.iter().map(|job| job.limit).collect();
    assert_eq!(limits, [Limit::Seconds(86400), Limit::OfPartition, Limit::Unlimited]);
    assert_eq!(log.left_out, [(Cause::NeverStarted, 2), (Cause::NotFinished, 1)].into());
    assert_eq!(log.broken.count, 0);
}

#[test]
fn the_way_a_log_was_saved_changes_nothing() {
    for clean in [SWF, SACCT] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for saved in [windows, clean.replace('\n', "\n\n"), format!("Jobs of 2024\n\n{clean}")] {
            assert_eq!(read(&saved).jobs, read(clean).jobs);
        }
    }
    let spreadsheet: String =
        SACCT.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\",\""))).collect();
    let (quoted, worded) = (spreadsheet.replace("\",\"", "\"|\""), SACCT.replace("JobID", "Job Id"));
    for saved in [spreadsheet, quoted, worded, SACCT.replace('|', "\t"), SACCT.replace('\n', "|\n")] {
        assert_eq!(read(&saved).jobs, read(SACCT).jobs);
    }
}

#[test]
fn a_date_is_read_in_any_spelling_that_names_one_day() {
    let with_submit =
        |time: &str| read(&format!("JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS\n1|{time}|5|2|1"));
    for date in ["2024-02-01", "2024/02/01", "01.02.2024", "1 Feb 2024", "01-Feb-2024", "February 1, 2024"] {
        assert_eq!(with_submit(&format!("{date} 13:05:09")).jobs[0].submit, 1_706_792_709, "{date}");
    }
    assert_eq!(with_submit("Feb 1, 2024 1:05:09 PM").jobs[0].submit, 1_706_792_709);
    for date in ["01/02/2024", "24/02/01"] {
        let log = with_submit(&format!("{date} 13:05:09"));
        assert!(log.jobs.is_empty() && log.broken.first[0].problem.contains("day and month"), "{date}");
    }
}

#[test]
fn times_are_read_in_the_given_zone() {
    let log = Log::read(SACCT.as_bytes(), &TimeZone::fixed(jiff::tz::offset(-1))).unwrap();
    assert_eq!(log.jobs.last().unwrap().submit, 3660);
}

#[test]
fn joined_exports_count_each_job_once() {
    let log = read(&SACCT.repeat(2));
    assert_eq!(log.jobs, read(SACCT).jobs);
    assert_eq!(log.left_out[&Cause::Repeated], 3);
}

#[test]
fn older_columns_give_memory_and_gres() {
    let log = read(
        "JobIDRaw|Submit|ElapsedRaw|TimelimitRaw|NCPUS|NNodes|ReqMem|ReqGRES\n\
         1|0|5|2|2K|2|10Mc|gpu:k80:2\n2|0|5|2|4|2|1Gn|\n3|0|5|2|4|2|0n|\n4|0|5|2|4|2|0?|",
    );
    let memory: Vec<_> = log.jobs.iter().map(|job| job.memory).collect();
    assert_eq!(memory, [Memory::TotalMb(20480), Memory::TotalMb(2048), Memory::WholeNodes, Memory::Unstated]);
    assert_eq!((log.jobs[0].limit, log.jobs[0].gres[0].1), (Limit::Seconds(120), 4));
}

#[test]
fn a_count_of_zero_gives_way_to_another_column() {
    let log = read(
        "JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS|NNodes|AllocTRES\n\
         1|0|5|2|4|2|cpu=0,node=0\n2|0|5|2|4|0|cpu=4,node=0",
    );
    assert_eq!(
        log.jobs.iter().map(|job| (job.cpus, job.nodes)).collect::<Vec<_>>(),
        [(4, Some(2)), (4, None)]
    );
}

#[test]
fn separators_and_newlines_inside_values_are_repaired() {
    let log = read(
        "JobID|Constraints|Submit|Elapsed|JobName|Timelimit|NCPUS\n\
         1|a|b|0|00:01:00|x|y|z|10:00|1\n\
         2||0|00:01:00|two\nlines|10:00|2\n\
         3||0|00:01:00|cut\n\
         4||soon|00:01:00|x|10:00|4\n\
         5|a|0|00:02:00|0|00:01:00|x|10:00|5\n",
    );
    assert_eq!(log.jobs.iter().map(|job| (job.cpus, job.runtime)).collect::<Vec<_>>(), [(1, 60), (2, 60)]);
    assert_eq!(numbers(&log.repaired), [2, 3]);
    assert_eq!(numbers(&log.broken), [5, 6, 7], "the last line could be read in two ways");
    assert!(log.broken.first[1].problem.starts_with("Submit is \"soon\""));
}

#[test]
fn refusals_say_how_to_export_a_log() {
    let missing = refusal(&b"JobID|Submit|Start|End|NCPUS\n"[..]);
    assert!(missing.contains("no Timelimit column") && missing.contains(SACCT_COMMAND), "{missing}");
    assert!(refusal(&b"JobID  JobName  State\n-----  -------  -----\n"[..]).contains(SACCT_COMMAND));
    let steps = refusal(&b"JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS\n1.0|0|5|2|1"[..]);
    assert!(steps.contains("job step") && steps.contains(SACCT_COMMAND), "{steps}");
    assert!(refusal(&b""[..]).contains(SACCT_COMMAND));
}

#[test]
fn an_endless_stream_without_jobs_is_refused() {
    assert!(refusal(std::io::repeat(b'\n')).contains("100000 lines in a row"));
}
