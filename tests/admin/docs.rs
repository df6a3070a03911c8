//! Keeps the manual true.

use std::fs;
use std::path::{Path, PathBuf};

use slurm_balanced::settings::{Class, Factor, PLAIN_KEYS, Profile, Settings};

use crate::splan;

fn in_project(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(in_project(name)).unwrap()
}

/// What follows each `PriorityParameters=` and `--params`, but for placeholders such as `STRING` or `...`.
fn shown_settings(page: &str) -> Vec<String> {
    let page = page.replace("\\\n", "");
    let rests = ["PriorityParameters=", "--params ", "--params="].map(|lead| page.split(lead).skip(1));
    let value = |rest: &str| {
        let rest = rest.trim_start_matches(' ');
        let value = match rest.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'']).next(),
            None => rest.split([' ', '\n', '`']).next(),
        };
        value.filter(|value| value.contains('=')).map(str::to_owned)
    };
    rests.into_iter().flatten().filter_map(value).collect()
}

#[test]
fn every_setting_shown_is_valid_and_has_an_effect() {
    let pages = fs::read_dir(in_project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut checked = 0;
    for page in pages.chain([in_project("README.md")]) {
        for text in shown_settings(&fs::read_to_string(&page).unwrap()) {
            let vain = Settings::parse(&text).map(|settings| settings.without_effect());
            assert_eq!(vain, Ok(Vec::new()), "{}: {text}", page.display());
            checked += 1;
        }
    }
    assert!(checked >= 10);
}

#[test]
fn the_settings_page_has_every_key_with_its_default() {
    let page = read("docs/settings.md");
    let cells = |key: &str| -> Vec<&str> {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{key}` |")));
        let cells = row.unwrap_or_else(|| panic!("no row for {key}")).split('|').skip(2);
        cells.map(|cell| cell.trim().trim_matches('`')).collect()
    };
    let defaults = Settings::default().effective();
    assert_eq!(defaults.len(), PLAIN_KEYS.len() + Class::ALL.len() + Factor::ALL.len());
    for (key, value) in defaults.iter().filter(|(key, _)| key != "profile") {
        assert!(cells(key).contains(&value.as_str()), "the default of {key} is {value}");
    }
    for key in ["tres.NAME", "CLASS.cap", "FACTOR.cap", "KIND.NAME.priority", "KIND.NAME.target"] {
        assert!(!cells(key).is_empty());
    }
    for (name, profile) in &Profile::NAMES[1..] {
        assert_eq!(cells(name)[0], profile.parameters());
    }
    for key in ["backfill", "reservation_policy", "runtime_estimate"] {
        let complaint = Settings::parse(&format!("{key}=?")).unwrap_err().to_string();
        for choice in complaint.split_once("one of ").unwrap().1.split(", ") {
            assert!(page.contains(&format!("| `{choice}` |")), "{key}={choice}");
        }
    }
}

#[test]
fn every_command_has_examples_a_man_page_and_completions() {
    let share = tempfile::tempdir().unwrap();
    assert!(splan(&format!("manual {}", share.path().display()), &[]).status.success());
    let written = |name: &str| fs::read_to_string(share.path().join(name)).unwrap();
    let help = String::from_utf8(splan("--help", &[]).stdout).unwrap();
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(commands.contains(&"why"));
    for command in commands {
        assert!(written(&format!("man/man1/splan-{command}.1")).contains("Examples:"), "{command}");
        assert!(
            written("bash-completion/completions/splan").contains(&format!("splan,{command})")),
            "{command}"
        );
        assert!(read("docs/splan.md").contains(&format!("splan {command}")), "{command}");
    }
}
