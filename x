#!/usr/bin/env bash
# Installs the pinned toolchain into .toolchain, then runs a command from tools/x. Try ./x help.
set -euo pipefail

root=$(cd "$(dirname "$0")" && pwd)
tools=$root/.toolchain
export PATH=$tools/env/bin:$tools/bin:$PATH

# Runs `install_$1` unless it already succeeded with the pins in $2.
ensure() {
  local stamp=$tools/$1.pins
  [ -f "$stamp" ] && [ "$(<"$stamp")" = "$2" ] && return
  rm -f "$stamp"
  "install_$1" >&2
  echo "$2" >"$stamp"
}

install_environment() {
  local conda
  conda=$(type -P micromamba || type -P mamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
  if [ -z "$conda" ]; then
    echo "x: install micromamba (or mamba or conda) first: https://mamba.readthedocs.io"
    exit 1
  fi
  echo "Installing Rust, Node.js, Redis and MySQL into .toolchain"
  rm -rf "$tools/env"
  "$conda" env create --yes --quiet --prefix "$tools/env" --file environment.yml
  hash -r
}

install_packages() {
  echo "Installing the npm packages"
  npm ci --no-audit --no-fund --loglevel=error
}

install_builders() {
  echo "Compiling worker-build and wasm-bindgen; this takes a few minutes, once"
  OPENSSL_DIR=$tools/env cargo build --quiet --locked --manifest-path tools/x/builders/Cargo.toml \
    --target-dir "$tools/build" -p worker-build --bin worker-build -p wasm-bindgen-cli --bin wasm-bindgen
  install -D -t "$tools/bin" "$tools"/build/debug/{worker-build,wasm-bindgen}
  rm -rf "$tools/build"
}

mkdir -p "$tools"
(
  cd "$root"
  flock --nonblock 9 || { echo "Waiting for another ./x to finish installing" >&2 && flock 9; }
  ensure environment "$(grep -v '^ *#' environment.yml)"
  [ -d node_modules ] || rm -f "$tools/packages.pins"
  ensure packages "$(cksum <package-lock.json)"
  ensure builders "$(cksum <tools/x/builders/Cargo.lock)"
) 9>"$tools/lock"

exec node "$root/tools/x/main.ts" "$@"
