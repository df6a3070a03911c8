//! Slurm's fair-share factors, as its manual defines them: Fair Tree, classic and depth-oblivious.

use rustc_hash::FxHashMap;

use crate::slurm::ffi::{Assoc, AssocLock, AssocUsage, globals, sys};

/// In the depth-oblivious algorithm, how quickly a parent's imbalance drowns out a child's.
const PARENT_SWAY: f64 = 5.0;

#[derive(Clone, Copy)]
struct Member<'l> {
    association: Assoc<'l>,
    usage: AssocUsage<'l>,
}

impl<'l> Member<'l> {
    fn of(association: Assoc<'l>) -> Option<Self> {
        Some(Self { association, usage: association.usage()? })
    }

    fn children(self) -> Vec<Self> {
        self.usage.children_list().iter().filter_map(Self::of).collect()
    }

    /// The nearest ancestor with shares of its own.
    fn parent(self) -> Option<Self> {
        Self::of(self.usage.fs_assoc_ptr()?)
    }

    fn is_user(self) -> bool {
        !self.association.user().is_empty()
    }

    fn uses_parents_shares(self) -> bool {
        self.association.shares_raw() == sys::SLURMDB_FS_USE_PARENT
    }

    fn raw(self) -> f64 {
        self.usage.counters().raw.get()
    }

    fn part_of(self, whole: Self) -> f64 {
        if whole.raw() > 0.0 { self.raw() / whole.raw() } else { 0.0 }
    }
}

/// Fills in what `sshare` shows, and returns each user association's factor.
pub fn compute(lock: &AssocLock) -> FxHashMap<u32, f64> {
    let Some(root) = lock.root().and_then(Member::of) else { return FxHashMap::default() };
    root.usage.usage_efctv().set(1.0);
    let members = || {
        lock.associations()
            .iter()
            .filter_map(Member::of)
            .filter(|member| member.association != root.association)
    };
    members().for_each(|member| member.usage.usage_norm().set(member.part_of(root).min(1.0)));
    if globals::has_priority_flag(sys::PRIORITY_FLAGS_FAIR_TREE) {
        rank_tree(root, lock.user_association_count());
    } else {
        let mut next = root.children();
        while let Some(member) = next.pop() {
            set_classic(member, root);
            next.extend(member.children());
        }
    }
    members()
        .filter(|member| member.is_user())
        .map(|user| (user.association.id(), user.usage.fs_factor()))
        .collect()
}

/// For an association that was added since the last period.
pub fn fill_in_share(lock: &AssocLock, association: Assoc) {
    if let Some((member, root)) = Member::of(association).zip(lock.root().and_then(Member::of)) {
        member.usage.usage_norm().set(member.part_of(root).min(1.0));
        set_classic(member, root);
    }
}

/// Walks the tree, best-served last, and gives users factors from 1 down in the order met.
fn rank_tree(root: Member, users: u32) {
    root.usage.level_fs().set(sys::NO_VAL.into());
    let (mut met, mut rank) = (0, 0);
    let mut next = in_level_order(root, false);
    while let Some((member, ties_with_last)) = next.pop() {
        if member.is_user() {
            rank = if ties_with_last { rank } else { met };
            met += 1;
            member.usage.set_fs_factor(f64::from(users.saturating_sub(rank)) / f64::from(users.max(1)));
        } else {
            next.extend(in_level_order(member, ties_with_last));
        }
    }
}

/// An account's children, the next to visit last, each with whether it ties with the one before.
/// The first inherits the account's own tie.
fn in_level_order(account: Member<'_>, account_ties: bool) -> Vec<(Member<'_>, bool)> {
    let mut children: Vec<_> =
        account.children().into_iter().map(|child| (child, set_level(child))).collect();
    children.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.is_user().cmp(&a.0.is_user())));
    let ties =
        |index: usize| if index == 0 { account_ties } else { children[index].1 == children[index - 1].1 };
    (0..children.len()).rev().map(|index| (children[index].0, ties(index))).collect()
}

/// Shares over usage, both among siblings.
fn set_level(member: Member) -> f64 {
    let used = member.parent().map_or(0.0, |parent| member.part_of(parent));
    let level = match member.usage.shares_norm() {
        _ if member.uses_parents_shares() && member.is_user() => f64::INFINITY,
        _ if member.uses_parents_shares() => sys::NO_VAL.into(),
        0.0 => 0.0,
        shares => shares / used,
    };
    member.usage.usage_efctv().set(used);
    member.usage.level_fs().set(level);
    level
}

fn set_classic(member: Member, root: Member) {
    let own = member.usage.usage_norm().get();
    let effective = match member.parent().filter(|parent| parent.association != root.association) {
        None => own,
        Some(parent) if member.uses_parents_shares() => parent.usage.usage_efctv().get(),
        Some(parent) if globals::has_priority_flag(sys::PRIORITY_FLAGS_DEPTH_OBLIVIOUS) => {
            depth_oblivious(member, parent).unwrap_or(own)
        }
        Some(parent) => {
            let (inherited, siblings) =
                (parent.usage.usage_efctv().get(), f64::from(member.usage.level_shares()));
            let part =
                if siblings > 0.0 { f64::from(member.association.shares_raw()) / siblings } else { 1.0 };
            own + (inherited - own) * part
        }
    };
    member.usage.usage_efctv().set(effective);
    if !globals::has_priority_flag(sys::PRIORITY_FLAGS_FAIR_TREE) {
        let holder = member.parent().filter(|_| member.uses_parents_shares()).unwrap_or(member);
        member.usage.set_fs_factor(globals::classic_factor(
            holder.usage.usage_efctv().get(),
            holder.usage.shares_norm(),
        ));
    }
}

/// None where a share or usage of 0 leaves the ratios undefined.
fn depth_oblivious(member: Member, parent: Member) -> Option<f64> {
    let ratio =
        |usage: f64, of: Member| Some(usage / of.usage.shares_norm()).filter(|ratio| ratio.is_normal());
    let with_shares = parent.children().into_iter().filter(|sibling| !sibling.uses_parents_shares());
    let siblings = ratio(with_shares.map(|sibling| sibling.usage.usage_norm().get()).sum(), parent)?;
    let local = ratio(member.usage.usage_norm().get(), member)? / siblings;
    let inherited = ratio(parent.usage.usage_efctv().get(), parent)?;
    let pulls_back = inherited.ln() * local.ln() < 0.0;
    let sway = if pulls_back { 1.0 / (1.0 + (PARENT_SWAY * inherited.ln()).powi(2)) } else { 1.0 };
    Some(inherited * local.powf(sway) * member.usage.shares_norm())
}
