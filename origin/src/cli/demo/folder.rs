//! The folder that one run of the demo leaves for the next.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, bail};

use crate::cli::init::write_config;

/// Not `seawall.toml`, so that a demo in a real site's folder leaves that site alone.
pub const CONFIG: &str = "demo.toml";
const TEMPLATE: &str = include_str!("demo.toml");

/// Makes the folder and its config if need be, and sets the ports. No other demo can use it while the result lives.
pub fn open(dir: &Path, port: u16) -> anyhow::Result<File> {
    let unusable = || format!("cannot use {} as the demo's folder", dir.display());
    let lock = create(dir).with_context(unusable)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another `seawall demo` is using {}; stop it, or choose another --dir", dir.display())
        }
        locked => locked.with_context(unusable)?,
    }
    let (public, admin) = choose_addresses(port)?;

    let (path, draft) = (dir.join(CONFIG), dir.join(CONFIG).with_added_extension("new"));
    let old = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => TEMPLATE.to_owned(),
        read => read.with_context(unusable)?,
    };
    let lines = old.lines().map(|line| match line.split_once(" = ") {
        Some(("listen", _)) => format!("listen = \"{public}\"\n"),
        Some(("admin_listen", _)) => format!("admin_listen = \"{admin}\"\n"),
        _ => format!("{line}\n"),
    });
    // Written aside, so that a kill cannot cost the secrets.
    _ = fs::remove_file(&draft);
    write_config(&draft, lines.collect()).with_context(unusable)?;
    fs::rename(draft, path).with_context(unusable)?;
    Ok(lock)
}

/// A new folder holds secrets, so it is private, and hides itself from git.
fn create(dir: &Path) -> io::Result<File> {
    if !dir.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        fs::write(dir.join(".gitignore"), "*\n")?;
    }
    File::open(dir)
}

fn choose_addresses(port: u16) -> anyhow::Result<(SocketAddr, SocketAddr)> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let public = match bind(port) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            bail!("port {port} is in use; free it, or choose another --port")
        }
        bound => bound.with_context(|| format!("cannot listen on port {port}"))?,
    };
    let admin = bind(if port == 0 { 0 } else { port.wrapping_add(1) }).or_else(|_| bind(0))?;
    Ok((public.local_addr()?, admin.local_addr()?))
}
