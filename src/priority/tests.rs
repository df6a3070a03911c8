use super::*;

const HOUR: Seconds = 3600;

fn ranker(parameters: &str) -> Ranker {
    Ranker::new(Settings::parse(parameters).unwrap())
}

fn job(ranker: &mut Ranker, user: &str) -> Facts {
    let credentials = ranker.credentials([user, "g", "p", "a"]);
    Facts { nodes: 1.0, procs: 1.0, walltime: 60, credentials, ..Facts::default() }
}

fn priority(ranker: &Ranker, facts: &Facts, waited: Seconds) -> f64 {
    ranker.priority(
        &ranker.basis(facts),
        &Situation { waited, expected: facts.walltime, ..Situation::default() },
    )
}

#[test]
fn the_fair_share_example_gives_minus_25000() {
    let mut ranker = ranker(
        "res=0,fairshare=100,fsuser=10,fsgroup=20,fsaccount=30,fsclass=40,\
         user.u.target=50,account.a.target=25,class.p.target=10+",
    );
    // Percentage points of usage, arranged so that u has 45, g 65, p 25 and a 35.
    for (names, used) in [
        (["u", "g", "p", "a"], 25.0),
        (["u", "g", "-", "a"], 10.0),
        (["u", "g", "-", "-"], 10.0),
        (["-", "g", "-", "-"], 20.0),
        (["-", "-", "-", "-"], 35.0),
    ] {
        let credentials = ranker.credentials(names);
        ranker.ledger.charge(credentials, used, 0, 1);
    }
    ranker.refresh_shares(1, std::iter::empty());
    let facts = job(&mut ranker, "u");
    assert_eq!(priority(&ranker, &facts, 0), number::BASE - 25_000.0);
}

#[test]
fn the_decay_example_gives_31_79_percent() {
    let mut ranker = ranker("fs_depth=4,fs_decay=0.5,fs_interval=1:00:00");
    let (own, other) = (job(&mut ranker, "u").credentials, job(&mut ranker, "v").credentials);
    for (window, (used, total)) in
        [(999.0, 999.0), (50.0, 150.0), (10.0, 100.0), (0.0, 125.0), (60.0, 110.0)].into_iter().enumerate()
    {
        let start = window as Time * HOUR;
        ranker.ledger.charge(own, used, start, start + 1);
        ranker.ledger.charge(other, total - used, start, start + 1);
    }
    ranker.refresh_shares(4 * HOUR + 5, std::iter::empty());
    assert_eq!(format!("{:.2}", ranker.share(Kind::User, own.of(Kind::User)).used), "31.79");
}

#[test]
fn the_default_weights_example_gives_4239() {
    let mut ranker = ranker("");
    let facts =
        Facts { nodes: 3.0, procs: 6.0, mem: 3000.0, disk: 30.0, walltime: 1200, ..job(&mut ranker, "u") };
    assert_eq!(number::rounded(priority(&ranker, &facts, 0)), 4239);
}

#[test]
fn huge_sums_neither_wrap_nor_hold_nor_tie() {
    for (parameters, rises) in [("mem=10000", true), ("mem=-10000", false)] {
        let mut ranker = ranker(parameters);
        let small = Facts { mem: 1_048_576.0, ..job(&mut ranker, "u") };
        let large = Facts { mem: 1_048_577.0, ..small.clone() };
        let [small, large] = [small, large].map(|facts| number::rounded(priority(&ranker, &facts, 0)));
        assert!(small > 1 && large > 1 && small != large && (large > small) == rises, "{small} {large}");
    }
    let extreme = 1e18 * 1e19;
    assert!(number::ordinary(extreme, true) < number::starving(0) && number::ordinary(-extreme, true) > 1.0);
}

#[test]
fn fractions_keep_their_order() {
    let mut ranker =
        ranker("res=0,cred=1,user=1,user.a.priority=0.2,user.b.priority=0.4,user.c.priority=0.8");
    let [a, b, c] = ["a", "b", "c"].map(|user| job(&mut ranker, user));
    assert!(
        priority(&ranker, &a, 0) < priority(&ranker, &b, 0)
            && priority(&ranker, &b, 0) < priority(&ranker, &c, 0)
    );
}

#[test]
fn the_base_is_added_only_where_a_sum_can_fall_below_one() {
    for (parameters, based) in [
        ("", false),
        ("history=1,queuetime=10", false),
        ("cred=1,user=1,user.a.priority=-50", false),
        ("cred=1,user=1,user.a.priority=-62", true),
        ("fairshare=1,fsuser=9,user.a.target=20+", false),
        ("fairshare=1,fsuser=9,user.a.target=20", true),
        ("profile=fifo", true),
        ("mem=-0.001", true),
        ("mem=-1,mem.cap=10", false),
    ] {
        assert_eq!(ranker(parameters).based, based, "{parameters}");
    }
}

#[test]
fn the_guard_lifts_the_oldest_first_but_not_the_disfavoured() {
    let mut ranker = ranker("mem=1e9,cred=1,user=1,user.flood.priority=-1");
    let (small, flood) = (job(&mut ranker, "u"), job(&mut ranker, "flood"));
    let huge = Facts { mem: 1e12, ..small.clone() };
    assert!(priority(&ranker, &small, 24 * HOUR) < priority(&ranker, &huge, 0));
    assert!(priority(&ranker, &small, 25 * HOUR) > priority(&ranker, &huge, 25 * HOUR - 1));
    assert!(priority(&ranker, &flood, 99 * HOUR) < priority(&ranker, &small, 0));
}

#[test]
fn equal_splits_among_those_with_usage_or_jobs() {
    let mut ranker = ranker("user.*.target=equal,user.capped.target=10-");
    let [used, waiting, capped, _] =
        ["a", "b", "capped", "idle"].map(|user| job(&mut ranker, user).credentials);
    ranker.ledger.charge(used, 1.0, 0, 10);
    ranker.refresh_shares(10, [waiting].into_iter());
    let lead = |credentials: Credentials| ranker.share(Kind::User, credentials.of(Kind::User)).lead;
    assert_eq!([lead(used), lead(waiting), lead(capped)], [-50.0, 50.0, 0.0]);
}

#[test]
fn the_explanation_adds_up_under_caps() {
    let mut ranker = ranker("res=2,res.cap=50,walltime.cap=40,tres.gres/gpu=7,history=-3,xfactor=2,bypass=1");
    let facts = Facts { tres: [4.0].into_iter().collect(), ..job(&mut ranker, "u") };
    let situation = Situation { waited: 120, bypass: 5, expected: 10, fstree: 0.0 };
    let explained: f64 = ranker.explain(&facts, &situation).iter().map(|term| term.points).sum();
    assert_eq!(ranker.sum(&ranker.basis(&facts), &situation).0, 2.0 * 50.0 - 3.0 * (2.0 * 3.0 + 5.0));
    assert!((explained - 67.0).abs() < 1e-9);
}

#[test]
fn saved_usage_survives_a_new_window_length_and_fades_in_a_year() {
    let mut old = ranker("fs_interval=2:00:00");
    let (own, other) = (job(&mut old, "u").credentials, job(&mut old, "v").credentials);
    old.ledger.charge(own, 1.0, 0, 3 * HOUR);
    old.ledger.charge(other, 3.0, 0, 3 * HOUR);
    let mut new = ranker("fs_interval=1:00:00");
    new.ledger.restore(&old.ledger.save(&old.names, 3 * HOUR), &mut new.names, 3 * HOUR);
    let user = job(&mut new, "u").credentials.of(Kind::User);
    assert_eq!(
        new.ledger.save(&new.names, 3 * HOUR).iter().map(|window| window.total).sum::<f64>(),
        43_200.0
    );
    for (now, used) in [(3 * HOUR, 25.0), (HOUR, 25.0), (8760 * HOUR, 0.0)] {
        new.refresh_shares(now, std::iter::empty());
        assert!((new.share(Kind::User, user).used - used).abs() < 1e-9);
    }
}

#[test]
fn urgency_and_breadth_follow_their_formulas() {
    let mut ranker = ranker("nodes=0,procs=0,mem=0,walltime=0,disk=0,breadth=2,history=1,urgency=1");
    let facts = Facts { width: 16.0, ..job(&mut ranker, "u") };
    let situation = Situation { waited: 3000, expected: 240, ..Situation::default() };
    assert_eq!(ranker.sum(&ranker.basis(&facts), &situation).0, 2.0 * 256.0 + (50.0 + 60.0) / (8.0 * 8.0));
}

#[test]
fn a_neglected_job_passes_wide_jobs_before_tiny_ones() {
    let mut ranker = ranker("profile=balanced");
    let mut priority = |width, expected, waited| {
        let facts = Facts { width, walltime: 48 * HOUR, ..job(&mut ranker, "u") };
        ranker.priority(&ranker.basis(&facts), &Situation { waited, expected, ..Situation::default() })
    };
    let (wide, tiny) = (priority(50.0, 10 * HOUR, HOUR), priority(0.5, 60, 0));
    assert!(priority(10.0, 10 * HOUR, 24 * HOUR) < wide);
    assert!((wide..tiny).contains(&priority(10.0, 10 * HOUR, 84 * HOUR)));
}

#[test]
fn a_long_limit_delays_the_guard_within_bounds() {
    let mut ranker = ranker("starve_after=10:00:00,starve_ratio=2");
    for (limit, lifted_after) in [(HOUR, 10 * HOUR), (20 * HOUR, 40 * HOUR), (8760 * HOUR, 70 * HOUR)] {
        let facts = Facts { walltime: limit, ..job(&mut ranker, "u") };
        let starves =
            |waited| ranker.sum(&ranker.basis(&facts), &Situation { waited, ..Situation::default() }).1;
        assert_eq!([starves(lifted_after), starves(lifted_after + 1)], [false, true]);
    }
}

#[test]
fn forgetting_idle_names_changes_no_priority() {
    let mut ranker = ranker("res=0,fairshare=1,fsuser=1,user.*.target=equal,runtime_estimate=history");
    (0..1000).for_each(|number| _ = job(&mut ranker, &format!("idle{number}")));
    let [heavy, light, waiting] =
        ["heavy", "light", "waiting"].map(|user| job(&mut ranker, user).credentials);
    ranker.ledger.charge(heavy, 3.0, 0, 20 * HOUR);
    ranker.ledger.charge(light, 1.0, 15 * HOUR, 20 * HOUR);
    ranker.history.learn(light.of(Kind::User), HOUR, 100);
    ranker.refresh_shares(20 * HOUR, [waiting].into_iter());
    let outlook = |ranker: &mut Ranker| {
        ["waiting", "light", "heavy"].map(|user| {
            let facts = job(ranker, user);
            (priority(ranker, &facts, 0), ranker.expected_runtime(facts.credentials, HOUR))
        })
    };
    let before = outlook(&mut ranker);

    ranker.forget_idle_names(20 * HOUR);
    assert_eq!(ranker.names.all(Kind::User).len(), 2);
    assert_eq!(outlook(&mut ranker), before);
}

#[test]
fn usage_from_a_wrong_clock_does_not_push_out_the_present() {
    let mut ranker = ranker("");
    let [early, late] = ["early", "late"].map(|user| job(&mut ranker, user).credentials);
    ranker.ledger.charge(late, 1.0, 8760 * HOUR, 8761 * HOUR);
    ranker.ledger.charge(early, 3.0, 0, HOUR);
    ranker.forget_idle_names(HOUR);
    let early = job(&mut ranker, "early").credentials.of(Kind::User);
    assert!(ranker.share(Kind::User, early).used >= 75.0);
}
