//! Accounts of this machine. Slurm refuses jobs from user ids that it cannot look up.

use std::process::Command;
use std::sync::LazyLock;

use crate::process::stdout_of;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub group: String,
    pub gid: u32,
}

fn look_up(name: Option<&str>) -> User {
    let id = |flag| stdout_of(Command::new("id").arg(flag).args(name)).trim().to_owned();
    let number = |flag| id(flag).parse().expect("a numeric id");
    User { name: id("-un"), uid: number("-u"), group: id("-gn"), gid: number("-g") }
}

/// The user who runs the tests, and is every cluster's `SlurmUser`.
pub fn this_user() -> &'static User {
    static USER: LazyLock<User> = LazyLock::new(|| look_up(None));
    &USER
}

/// Unprivileged accounts that every Debian system has, each with a group of its own.
pub fn other_users() -> &'static [User; 6] {
    static USERS: LazyLock<[User; 6]> =
        LazyLock::new(|| ["daemon", "bin", "sys", "lp", "mail", "news"].map(|name| look_up(Some(name))));
    &USERS
}
