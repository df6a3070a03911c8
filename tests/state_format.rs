//! A state file of every format version that was ever released still opens whole.

use slurm_balanced::model::Kind;
use slurm_balanced::state::State;

#[test]
fn version_1_opens_whole() {
    let sample = include_str!("samples/state-v1");
    let state = State::decode(sample.as_bytes()).unwrap();
    assert_eq!(state.last_good.as_deref(), Some("profile=balanced"));
    assert_eq!(state.charged_until, 1_700_050_000);
    let physics = state.ledger.iter().map(|window| window.usage[Kind::Account as usize]["physics"]);
    assert_eq!(Vec::from_iter(physics), [86_400.0, 1_200.5]);
    assert_eq!(Vec::from_iter(state.history.keys()), ["1001"]);
    assert_eq!((&*state.bypass, &*state.holders), (&[(42, 1_700_040_000, 3)][..], &[42, 7][..]));
    assert_eq!(String::from_utf8(state.encode()).unwrap(), sample, "nothing in the file was skipped");
}
