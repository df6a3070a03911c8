//! `splan`: explains, checks and replays the decisions of the balanced scheduler.
//!
//! Each command is a module with an `Args` and a `run`. It prints through [`Output`].

mod check;
mod clock;
mod fits;
mod import;
mod manual;
mod output;
mod plan;
mod replay;
mod shares;
mod tune;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use output::Output;

const AFTER_HELP: &str = "\
Examples:
  splan why 4711                why is this job waiting?
  splan fits                    what could start right now?
  splan check                   are the settings in slurm.conf valid?
  splan replay                  compare policies on a built-in sample log
  splan COMMAND --help          the options and examples of one command

Exit status:
  0  done
  1  done, and the answer is no
  2  the command line or an input could not be used";

/// Explain, check and replay the decisions of the balanced scheduler for Slurm
#[derive(Parser)]
#[command(name = "splan", version, after_help = AFTER_HELP)]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Why(why::Args),
    Fits(fits::Args),
    Plan(plan::Args),
    Shares(shares::Args),
    Check(check::Args),
    Import(import::Args),
    Replay(replay::Args),
    Tune(tune::Args),
    Manual(manual::Args),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let output = Output::new(cli.json);
    let result = match cli.command {
        Command::Why(args) => why::run(&args, &output),
        Command::Fits(args) => fits::run(&args, &output),
        Command::Plan(args) => plan::run(&args, &output),
        Command::Shares(args) => shares::run(&args, &output),
        Command::Check(args) => check::run(&args, &output),
        Command::Import(args) => import::run(&args, &output),
        Command::Manual(args) => manual::run(&args),
        Command::Replay(args) => replay::run(&args, &output),
        Command::Tune(args) => tune::run(&args, &output),
    };
    output.exit_code(result)
}
