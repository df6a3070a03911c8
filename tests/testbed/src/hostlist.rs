//! Slurm's short form for lists of nodes.

/// Turns `a[1-2,5],b` into `a1`, `a2`, `a5`, `b`.
pub fn expand_hostlist(list: &str) -> Vec<String> {
    let mut in_brackets = false;
    let separates = |character| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        character == ',' && !in_brackets
    };
    list.split(separates).filter(|item| !item.is_empty() && *item != "(null)").flat_map(expand_item).collect()
}

fn expand_item(item: &str) -> Vec<String> {
    let Some((prefix, rest)) = item.split_once('[') else { return vec![item.to_owned()] };
    let (ranges, rest) = rest.split_once(']').expect("a closing bracket");
    let suffixes = expand_item(rest);
    let mut names = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let bound = |text: &str| text.parse::<u32>().expect("a number in brackets");
        for number in bound(first)..=bound(last) {
            names.extend(
                suffixes
                    .iter()
                    .map(|suffix| format!("{prefix}{number:0width$}{suffix}", width = first.len())),
            );
        }
    }
    names
}

#[test]
fn expands_ranges_and_keeps_padding() {
    assert_eq!(expand_hostlist("a[09-10,5],b,r[1-2]n[3]"), ["a09", "a10", "a5", "b", "r1n3", "r2n3"]);
    assert!(expand_hostlist("(null)").is_empty());
}
