//! `snowchute completions`

use clap_complete::Shell;
use snowchute_core::Result;

use crate::command_status::CommandStatus;
use crate::console;

/// Generate a shell completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute completions bash > ~/.local/share/bash-completion/completions/snowchute
  snowchute completions zsh > ~/.zfunc/_snowchute
  snowchute completions fish > ~/.config/fish/completions/snowchute.fish")]
pub struct Args {
    /// Shell to generate the script for
    shell: Shell,
}

/// Prints the completion script for `root_command`, which is the definition of the entire CLI.
pub fn run_command(args: Args, mut root_command: clap::Command) -> Result<CommandStatus> {
    // The script is buffered, because the generator panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root_command, "snowchute", &mut script);
    console::write_stdout(|out| out.write_all(&script)).map(|()| CommandStatus::Success)
}
