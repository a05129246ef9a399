//! Writes the man pages and completions of both programs into a `share` directory, for `.ci/package`.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Context;
use clap_complete::Shell;

fn main() -> anyhow::Result<()> {
    let share = PathBuf::from(env::args_os().nth(1).context("usage: manuals DIRECTORY")?);
    let directory = |path| {
        let path = share.join(path);
        fs::create_dir_all(&path).map(|()| path)
    };
    for mut command in [
        remote_gateway_bridge::cli::command(),
        gateway_classifier::cli::command(),
    ] {
        // One page for the program, and one for each subcommand at any depth.
        clap_mangen::generate_to(command.clone(), directory("man/man1")?)?;

        let name = command.get_name().to_owned();
        for (shell, place, file) in [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (
                Shell::Fish,
                "fish/vendor_completions.d",
                format!("{name}.fish"),
            ),
            (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut script);
            fs::write(directory(place)?.join(file), script)?;
        }
    }
    Ok(())
}
