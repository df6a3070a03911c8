use super::*;

fn parse(text: &str) -> Settings {
    Settings::parse(text).unwrap()
}

fn error(text: &str) -> String {
    Settings::parse(text).unwrap_err().to_string()
}

#[test]
fn an_explicit_key_overrides_the_profile_wherever_it_stands() {
    for text in ["queuetime=7,profile=fifo", "profile=fifo,queuetime=7"] {
        let settings = parse(text);
        assert_eq!(settings.formula(), "7 * queuetime");
        assert_eq!(settings.starve_after, 0);
    }
}

#[test]
fn case_spacing_and_quotes_change_nothing() {
    let typed = parse("\" History = 1 ,\tQueueTime=2.5,, BACKFILL=Shortest, \"");
    assert_eq!(typed, parse("history=1,queuetime=2.5,backfill=shortest"));
}

#[test]
fn names_keep_their_dots_and_fall_back_on_the_star() {
    let settings =
        parse("USER.J.Doe.priority=-50,user.*.priority=3,user.*.target=5+,account.Phys.target=equal");
    let floor = Some(Target::Floor(5.0));
    assert_eq!(settings.standing(Kind::User, "J.Doe"), Standing { priority: Some(-50.0), target: floor });
    assert_eq!(settings.standing(Kind::User, "j.doe").priority, Some(3.0));
    assert_eq!(settings.standing(Kind::Account, "PHYS").target, Some(Target::Equal));
    assert_eq!(parse("user.cap.priority=1,user.cap=9").factor(Factor::User).cap, 9.0);
}

#[test]
fn a_typo_gets_the_nearest_key() {
    for (typo, nearest) in [
        ("queutime", "queuetime"),
        ("reservation_dept", "reservation_depth"),
        ("mem.cpa", "mem.cap"),
        ("user.j.doe.priorty", "user.j.doe.priority"),
        ("acount.phys.target", "account.phys.target"),
        ("trs.gres/gpu", "tres.gres/gpu"),
    ] {
        assert_eq!(
            error(&format!("res=1,{typo}=1")),
            format!("unknown key {typo:?}; did you mean {nearest:?}?")
        );
    }
}

#[test]
fn bad_values_are_refused_by_name() {
    let items = "mem=nan mem=inf mem=1e10 mem= res fs_decay=1.5 fs_depth=0 fs_interval=0 interval=0 \
                 reservation_depth=-1 backfill=best profile=x starve_after=1h user.a.target=101 mem.cap=NaN";
    for item in items.split(' ') {
        let key = item.split('=').next().unwrap();
        assert!(error(item).starts_with("bad value") && error(item).contains(&format!("{key:?}")), "{item}");
    }
    assert!(!error("mem=1\n2\x1b[0m").contains(['\n', '\x1b']));
    assert_eq!(Settings::parse(&"res=1,".repeat(1 << 20)), Err(SettingsError::TooLong));
}

#[test]
fn weights_without_effect_are_named() {
    assert_eq!(
        parse("queuetime=1").without_effect(),
        ["queuetime has no effect: its class history weighs 0"]
    );
    assert_eq!(
        parse("fairshare=1,fsuser=2").without_effect(),
        ["fsuser has no effect: no user.NAME.target is set"]
    );
    assert_eq!(parse("history=1").without_effect(), ["history has no effect: all its factors weigh 0"]);
    assert_eq!(
        parse("class.gpu.priority=1").without_effect(),
        ["class.gpu.priority has no effect: class weighs 0"]
    );
    for (name, _) in Profile::NAMES {
        assert_eq!(parse(&format!("profile={name}")).without_effect(), [""; 0]);
    }
}

#[test]
fn effective_settings_parse_back_to_the_same() {
    let settings =
        parse("profile=balanced,tres.gres/gpu=-2,res.cap=9,group.g.target=5-,reservation_depth=all");
    let line: Vec<_> = settings.effective().iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(parse(&line.join(",")).effective(), settings.effective());
}

#[test]
fn stock_options_are_told_apart_by_their_whole_names() {
    let options = StockOptions::parse("bf_max_job_user_part=3,BF_WINDOW=60,sched_interval=-1");
    assert_eq!((options.max_jobs_per_user, options.max_jobs_per_user_and_partition), (0, 3));
    assert_eq!((options.not_needed, options.main_scheduler), (vec!["bf_window"], false));
}

#[test]
fn a_resource_needs_a_name() {
    for key in ["tres.", "tres. .cap", "tres.cap.cap", "tres.gres/gpu.cap.cap"] {
        assert!(
            matches!(Settings::parse(&format!("{key}=1")), Err(SettingsError::UnknownKey { .. })),
            "{key}"
        );
    }
    assert_eq!(Settings::parse("tres. gres/gpu .cap=2").unwrap().tres["gres/gpu"].cap, 2.0);
}
