# The toolchain that ./x installs into .toolchain/env.
channels: [conda-forge, nodefaults]
dependencies:
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - nodejs=24
  - redis-server=8.8
  - mysql-server=9.6
  - mysql-client=9.6
  # For the C code and the OpenSSL headers that some crates and the Worker's build tools need.
  - gcc=16
  - binutils
  - make
  - openssl=3
