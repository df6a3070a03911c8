//! `splan manual`: writes the man pages and shell completions, for `make install`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::{Generator, Shell};

/// Write the man pages and shell completions
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// A folder such as /usr/local/share
    share: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let folder = |name: &str| {
        let path = args.share.join(name);
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display())).map(|()| path)
    };
    let mut command = crate::Cli::command();
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    command.set_bin_name("splan");
    command.build();
    for (shell, place, file) in [
        (Shell::Bash, "bash-completion/completions", "splan"),
        (Shell::Zsh, "zsh/site-functions", "_splan"),
        (Shell::Fish, "fish/vendor_completions.d", "splan.fish"),
    ] {
        shell.try_generate(&command, &mut fs::File::create(folder(place)?.join(file))?)?;
    }
    Ok(ExitCode::SUCCESS)
}
