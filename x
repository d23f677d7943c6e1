#!/usr/bin/env bash
# Installs whichever of Rust, its WebAssembly target, clang and `just` is missing, then runs `just`.
# Nothing outside the tools folder and rustup's own is touched.
set -euo pipefail

root=$(cd "$(dirname "$0")" && pwd)
# runtime/build/toolchain.rs looks here too, so that plain cargo works afterwards.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/cordis-tools
target=wasm32-unknown-unknown
export PATH=$PATH:$tools/rust/bin:$tools/just/bin

have() { command -v "$1" >/dev/null; }
has_target() { [ -d "$("$1" --print target-libdir --target $target 2>/dev/null)" ]; }
# The minimum version is 1.95.
recent_rust() { [ "$(cargo --version 2>/dev/null | cut -d. -f2)" -ge 95 ] 2>/dev/null; }

from_conda_forge() {
  local folder=$1 manager
  shift
  for manager in micromamba mamba conda; do
    have $manager || continue
    echo "Installing $* into $tools/$folder" >&2
    $manager create --yes --quiet --prefix "$tools/$folder" --override-channels --channel conda-forge "$@" >&2
    return
  done
  return 1
}

# With a time limit, since rustup waits for minutes where it cannot reach its server.
from_rustup() {
  have rustup || return 1
  if have timeout; then timeout 45 rustup target add $target >&2; else rustup target add $target >&2; fi
}

if ! { recent_rust && has_target rustc; } && ! has_target "$tools/rust/bin/rustc"; then
  { recent_rust && from_rustup && has_target rustc; } ||
    from_conda_forge rust rust=1.96.0 rust-std-$target=1.96.0 just || {
    echo "error: this needs Rust 1.95 or newer with the $target target." >&2
    echo "Install rustup (https://rustup.rs) or micromamba, and run ./x again." >&2
    exit 1
  }
fi
recent_rust || PATH=$tools/rust/bin:$PATH
# The PATH on which cargo can build plugins.
if has_target rustc; then export GUEST_PATH=$PATH; else export GUEST_PATH=$tools/rust/bin:$PATH; fi

has_wasm() { "$1" --print-targets 2>/dev/null | grep wasm32 >/dev/null; }
has_wasm clang || has_wasm "$tools/clang/bin/clang" || from_conda_forge clang clang llvm-tools ||
  echo "warning: there is no clang, so the runtime will be built without its script engine" >&2

have just || from_conda_forge just just || cargo install --locked --root "$tools/just" just

export CORDIS_TOOLS=$tools
exec just --justfile "$root/justfile" "$@"
