//! `seawall init`

use std::fs::{File, remove_file};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SystemRandom, generate};

const TEMPLATE: &str = include_str!("init.toml");
const SECRET_MARK: &str = "{secret}";

pub fn run(path: &Path) -> anyhow::Result<()> {
    let mut text = TEMPLATE.to_owned();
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
    written.inspect_err(|_| _ = remove_file(path)).with_context(|| format!("cannot write {name}"))?;
    println!("Wrote {name}. Set mysql.url and redis.urls in it, then run `seawall migrate` and `seawall doctor`.");
    Ok(())
}

fn new_secret() -> anyhow::Result<String> {
    let random = generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| anyhow!("the system has no random numbers"))?;
    Ok(URL_SAFE_NO_PAD.encode(random.expose()))
}
