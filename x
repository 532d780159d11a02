#!/usr/bin/env bash
# Installs the pinned toolchain into .toolchain, then runs a command from tests/x. Try ./x help.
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
  # Unoptimised and sharing one target folder, they compile three times as fast.
  local install=(env "CARGO_TARGET_DIR=$tools/build" "OPENSSL_DIR=$tools/env"
    cargo install --quiet --debug --root "$tools")
  "${install[@]}" "worker-build@$worker_build"
  "${install[@]}" "wasm-bindgen-cli@$wasm_bindgen" --bin wasm-bindgen
  rm -rf "$tools/build"
}

mkdir -p "$tools"
(
  cd "$root"
  flock --nonblock 9 || { echo "Waiting for another ./x to finish installing" >&2 && flock 9; }
  worker_build=0.8.7
  # The program must be of the same version as the library that the Worker links.
  wasm_bindgen=$(sed -n '/^name = "wasm-bindgen"$/{n;s/^version = "\(.*\)"/\1/p}' Cargo.lock)
  ensure environment "$(grep -v '^ *#' environment.yml)"
  [ -d node_modules ] || rm -f "$tools/packages.pins"
  ensure packages "$(cksum <package-lock.json)"
  ensure builders "$worker_build $wasm_bindgen"
) 9>"$tools/lock"

exec node "$root/tests/x/main.ts" "$@"
