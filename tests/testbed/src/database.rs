//! A private MariaDB, reached through a socket only, and the slurmdbd in front of it.

use std::path::Path;
use std::process::Command;

use crate::Cluster;
use crate::install::{cached, slurm_prefix, system_program};
use crate::process::{Process, stdout_of};
use crate::render::{CLUSTER_NAME, auth_type};
use crate::site::set_mode;
use crate::users::this_user;

/// Small files and no waiting for the disk: the data is thrown away.
const SERVER_OPTIONS: [&str; 7] = [
    "--innodb-log-file-size=8M",
    "--innodb-buffer-pool-size=64M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-flush-method=nosync",
    "--innodb-file-per-table=0",
    "--innodb-doublewrite=0",
    "--debug-no-sync",
];

fn server_command(program: &str, data: &Path) -> Command {
    let mut command = Command::new(system_program(program));
    command.arg("--no-defaults").arg(format!("--datadir={}", data.display())).args(SERVER_OPTIONS);
    if this_user().uid == 0 {
        command.arg("--user=root");
    }
    command
}

impl Cluster {
    pub(crate) fn start_accounting(&mut self) {
        self.mariadb = Some(self.start_mariadb());
        let settings = [
            format!("AuthType={}", auth_type(&self.config)),
            format!("AuthInfo=socket={}", self.path("munge.socket").display()),
            format!("SlurmUser={}", this_user().name),
            format!("DbdHost=localhost\nDbdAddr=127.0.0.1\nDbdPort={}", self.site.ports.slurmdbd()),
            format!("PidFile={}", self.path("slurmdbd.pid").display()),
            format!("PluginDir={}", slurm_prefix().join("lib/slurm").display()),
            "CommunicationParameters=NoInAddrAny".into(),
            "StorageType=accounting_storage/mysql\nStorageHost=localhost\nStorageUser=slurm\n".into(),
        ];
        self.site.write("slurmdbd.conf", settings.join("\n"), 0o600);
        self.start_slurmdbd();
        self.sacctmgr(&format!("add cluster {CLUSTER_NAME}"));
        for arguments in &self.config.accounting_setup {
            self.sacctmgr(arguments);
        }
    }

    fn start_mariadb(&self) -> Process {
        let version =
            stdout_of(Command::new(system_program("mariadbd")).args(["--no-defaults", "--version"]));
        let template = cached("mariadb", (version, SERVER_OPTIONS, this_user().uid), |data| {
            stdout_of(
                server_command("mariadb-install-db", data).args(["--skip-test-db", "--skip-name-resolve"]),
            );
        });
        let data = self.path("mariadb");
        stdout_of(Command::new("cp").arg("-r").arg(template).arg(&data));
        // There are no passwords, so nobody else may reach the socket.
        set_mode(&data, 0o700);
        let mut command = server_command("mariadbd", &data);
        command.args(["--skip-networking", "--skip-grant-tables"]);
        command
            .arg(format!("--socket={}/socket", data.display()))
            .arg(format!("--tmpdir={}", data.display()));
        let server = self.site.spawn("mariadb", &command);
        self.wait_for_daemon(&server, || server.output().contains("ready for connections"));
        server
    }

    /// Starts slurmdbd again after [`Cluster::stop_slurmdbd`].
    pub fn start_slurmdbd(&mut self) {
        let mut command = self.daemon_command(slurm_prefix().join("sbin/slurmdbd"));
        command.arg("-D").env("MYSQL_UNIX_PORT", self.path("mariadb/socket"));
        let daemon = self.site.spawn("slurmdbd", &command);
        self.wait_for_daemon(&daemon, || is_listening(self.site.ports.slurmdbd()));
        self.slurmdbd = Some(daemon);
    }

    /// Kills slurmdbd. The database stays.
    pub fn stop_slurmdbd(&mut self) {
        self.slurmdbd = None;
    }
}

/// Looks rather than connects, since slurmdbd logs an error for a connection that says nothing.
fn is_listening(port: u16) -> bool {
    let table = std::fs::read_to_string("/proc/net/tcp").expect("the table of sockets");
    table.contains(&format!(":{port:04X} 00000000:0000 0A"))
}
