//! What a cluster occupies on this machine: a folder and a block of ports.

use std::fs::{self, Permissions};
use std::io::{self, PipeWriter};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::install;
use crate::process::Process;

/// The blocks end below the ports that Linux hands to outgoing connections.
const FIRST_PORT: u16 = 12_000;
const BLOCKS: u16 = 160;
const BLOCK_SIZE: u16 = 128;

/// A block of ports, which is ours for as long as we listen on its first.
pub(crate) struct Ports {
    _claim: TcpListener,
    first: u16,
}

impl Ports {
    fn claim() -> Ports {
        static CLAIMED: AtomicU32 = AtomicU32::new(0);
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let start = std::process::id() + CLAIMED.fetch_add(1, Ordering::Relaxed);
        (start..start + u32::from(BLOCKS))
            .map(|block| FIRST_PORT + (block % u32::from(BLOCKS)) as u16 * BLOCK_SIZE)
            .find_map(|first| {
                let _claim = listen(first).ok()?;
                (first + 1..first + BLOCK_SIZE)
                    .all(|port| listen(port).is_ok())
                    .then_some(Ports { _claim, first })
            })
            .expect("a free block of ports")
    }

    pub fn controller(&self) -> u16 {
        self.first + 1
    }

    pub fn slurmdbd(&self) -> u16 {
        self.first + 2
    }

    /// Nothing listens here. It is the address of every emulated node.
    pub fn unanswered(&self) -> u16 {
        self.first + 3
    }

    pub fn slurmd(&self, index: usize) -> u16 {
        assert!(index + 4 < usize::from(BLOCK_SIZE), "too many real nodes: use emulated ones");
        self.first + 4 + index as u16
    }
}

pub(crate) struct Site {
    pub dir: PathBuf,
    pub ports: Ports,
    /// Removes the folder once this process and every keeper have let go of the lease.
    sweeper: Child,
    lease: Option<PipeWriter>,
}

impl Site {
    pub fn new() -> Site {
        let identity = install::identity_library();
        let (released, lease) = io::pipe().expect("create a pipe");
        let dir = tempfile::Builder::new().prefix("testbed-").tempdir().expect("create a folder").keep();
        let sweep = if std::env::var_os("TESTBED_KEEP").is_some() {
            r#"read -r _; echo "kept $0" >&2"#
        } else {
            r#"read -r _; chmod -R u+rwX "$0"; rm -rf "$0""#
        };
        let sweeper =
            Command::new("sh").args(["-c", sweep]).arg(&dir).stdin(released).process_group(0).spawn();
        let site =
            Site { dir, ports: Ports::claim(), sweeper: sweeper.expect("start sh"), lease: Some(lease) };
        // Clients that run as other users need the configuration, the socket and the library.
        set_mode(&site.dir, 0o755);
        fs::copy(identity, site.path("identity.so")).expect("copy the identity library");
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Replaces a file in one step, so that a running daemon never reads half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>, mode: u32) {
        let (path, fresh) = (self.path(name), self.path(&format!("{name}.new")));
        fs::create_dir_all(path.parent().expect("the file is in a folder")).expect("create a folder");
        fs::write(&fresh, contents).expect("write a file of the cluster");
        set_mode(&fresh, mode);
        fs::rename(fresh, path).expect("replace a file of the cluster");
    }

    /// A command that sees this cluster and nothing of the caller's environment.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", install::slurm_prefix().display()))
            .env("SLURM_CONF", self.path("slurm.conf"))
            .env("LD_PRELOAD", self.path("identity.so"))
            .env("SLURM_TIME_FORMAT", "%s")
            .env("TZ", "UTC")
            .current_dir(&self.dir);
        command
    }

    /// Runs `command` in the background, with its output in `NAME.out`.
    pub fn spawn(&self, name: &str, command: &Command) -> Process {
        let lease = self.lease.as_ref().and_then(|lease| lease.try_clone().ok()).expect("share the lease");
        Process::spawn(command, self.path(&format!("{name}.out")), lease)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // A line, unlike the end of input, does not wait for a client that the test still holds.
        if let Some(mut lease) = self.lease.take() {
            let _ = io::Write::write_all(&mut lease, b"\n");
        }
        let _ = self.sweeper.wait();
    }
}

pub(crate) fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).expect("set permissions");
}
