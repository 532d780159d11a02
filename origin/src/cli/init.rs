//! `seawall init`

use std::fs::{File, remove_file};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SystemRandom, generate};

/// Lines from `#if embedded` or `#if servers` to `#end` are for that shape alone.
const TEMPLATE: &str = include_str!("init.toml");
const SECRET_MARK: &str = "{secret}";

#[derive(clap::Args)]
pub struct Options {
    /// Keep everything in a SQLite file, with no MySQL and no Redis
    #[arg(long)]
    embedded: bool,
}

pub fn run(path: &Path, Options { embedded }: Options) -> anyhow::Result<()> {
    let (shape, next_steps) = if embedded {
        ("embedded", "Run `seawall serve`.")
    } else {
        ("servers", "Set mysql.url and redis.urls in it, then run `seawall migrate` and `seawall doctor`.")
    };
    write_config(path, template_for(shape))?;
    println!("Wrote {}. {next_steps}", path.display());
    Ok(())
}

fn template_for(shape: &str) -> String {
    let (mut text, mut is_wanted) = (String::new(), true);
    for line in TEMPLATE.lines() {
        match line.strip_prefix("#if ") {
            Some(only) => is_wanted = only == shape,
            None if line == "#end" => is_wanted = true,
            None if is_wanted => text.extend([line, "\n"]),
            None => {}
        }
    }
    text
}

/// Creates a file for its owner alone, with a fresh secret in place of each mark.
pub fn write_config(path: &Path, mut text: String) -> anyhow::Result<()> {
    while text.contains(SECRET_MARK) {
        text = text.replacen(SECRET_MARK, &new_secret()?, 1);
    }
    let name = path.display();
    let mut file = match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{name} already exists, and is left as it is"),
        opened => opened.with_context(|| format!("cannot create {name}"))?,
    };
    // Half a file would stand in the way of the next try.
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.inspect_err(|_| _ = remove_file(path)).with_context(|| format!("cannot write {name}"))
}

fn new_secret() -> anyhow::Result<String> {
    let random = generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| anyhow!("the system has no random numbers"))?;
    Ok(URL_SAFE_NO_PAD.encode(random.expose()))
}
