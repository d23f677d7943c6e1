# Run these through ./x, which first installs what is missing.

set positional-arguments

# These recipes leave out what only a release needs, which keeps builds quick. CI turns it on.
features := if env("CI", "") == "" { "--no-default-features" } else { "" }
# The crates outside `runtime/` that have unit tests. They run natively.
guests_with_tests := `grep -rlE '^ *#\[test\]' catalog guest-plugins protocol schema secrets tests/properties | sed 's|/src/.*|/Cargo.toml|' | sort -u | xargs sed -n 's/^name = "\(.*\)"/--package \1/p' | xargs`
# What the scripted model does in `./x run` when no model is set. Its tool needs no approval.
demo := '[{"tool": "glob", "arguments": {"pattern": "README*"}}, {"say": "Hello. I am a scripted model, and that was a real tool. To connect a real model, run: ./x setup"}]'

# List the recipes
default:
    @just --list --unsorted

# Run one turn, as in: ./x run "Say hello"
[no-cd]
run *args:
    @CORDIS_SCRIPT={{ quote(env("CORDIS_SCRIPT", demo)) }} cargo run --locked --manifest-path "{{ justfile_directory() }}/Cargo.toml" {{ features }} -- run "$@"

# Choose a model, check its key, and make it the default
[no-cd]
setup *args:
    @cargo run --locked --manifest-path "{{ justfile_directory() }}/Cargo.toml" {{ features }} -- setup "$@"

# Chat, and apply each save of the config
[no-cd]
serve *args:
    @cargo run --locked --manifest-path "{{ justfile_directory() }}/Cargo.toml" {{ features }} -- serve "$@"

# Build the example plugins into target/plugins
plugins:
    #!/usr/bin/env bash
    set -euo pipefail
    guests=${CARGO_TARGET_DIR:-target}/guests
    mkdir -p target/plugins
    names=$(grep -l cdylib examples/{,*/}plugins/*/Cargo.toml | xargs -n1 dirname | xargs -n1 basename)
    PATH=${GUEST_PATH:-$PATH} cargo build --quiet --locked --profile guest --target wasm32-unknown-unknown --target-dir "$guests" $(printf -- '--package %s ' $names)
    for name in $names; do
        cp -v "$guests/wasm32-unknown-unknown/guest/${name//-/_}.wasm" target/plugins/
    done

# Write the TypeScript types, the Python types and docs/protocol.md from the crate in protocol/
generate:
    cargo run --quiet --locked --package cordis-codegen

# Run the two programs that embed the runtime
examples: plugins
    cargo run --locked {{ features }} --example host-only -- target/plugins/counter.wasm
    cargo run --locked {{ features }} --example embed

# Run the tests, or those whose names hold the argument
test *args:
    cargo test --locked --lib {{ guests_with_tests }} "$@"
    cargo test --locked {{ features }} "$@"

# Run only the tests of the built binary whose names hold the argument
integration *args:
    cargo test --locked {{ features }} --test integration "$@"

# Run the unit tests of one crate, such as cordis-kernel or tool-files
unit crate *args:
    cargo test --locked --lib --package "$@"

# Update the catalogue of models from the newest @earendil-works/pi-ai
catalog:
    #!/usr/bin/env bash
    set -euo pipefail
    scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT
    package=@earendil-works/pi-ai
    npm pack --silent --pack-destination "$scratch" "$package@$(npm view $package version)"
    tar -xzf "$scratch"/*.tgz -C "$scratch"
    python3 catalog/generate.py "$scratch/package"

# Fuzz one parser: log, rules, schema, secrets or sse
fuzz parser seconds="600":
    #!/usr/bin/env bash
    set -euo pipefail
    PATH=$PATH:$CORDIS_TOOLS/fuzz/bin
    command -v cargo-fuzz >/dev/null || cargo install --locked --root "$CORDIS_TOOLS/fuzz" cargo-fuzz
    found=${CARGO_TARGET_DIR:-$PWD/target}/fuzz
    mkdir -p "$found/corpus/$1"
    # The parsers have no unsafe code, so they need no sanitizer and no nightly compiler.
    PARSER=$1 cargo fuzz run --sanitizer none --target-dir "$found" properties "$found/corpus/$1" -- \
        -max_total_time="$2" -timeout=10 -dict=fuzz/words.dict -artifact_prefix="$found/$1-"

# Install the tools for TypeScript, Python, MCP and the browser, without which their tests are skipped
toolchains:
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p "$CORDIS_TOOLS"/{node,clients}
    cp templates/ts/package.json "$CORDIS_TOOLS/node"
    npm install --prefix "$CORDIS_TOOLS/node" --no-audit --no-fund --loglevel error
    cp tests/package.json "$CORDIS_TOOLS/clients"
    npm install --prefix "$CORDIS_TOOLS/clients" --no-audit --no-fund --loglevel error
    python3 -m venv "$CORDIS_TOOLS/python"
    "$CORDIS_TOOLS/python/bin/pip" install --quiet -r templates/python/requirements.txt -r tests/requirements.txt

# Check the format, and run clippy on the host, the plugins and the tests
lint:
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- -D warnings

# Run ruff, mypy and tsc. It needs `toolchains`
lint-others:
    #!/usr/bin/env bash
    set -euo pipefail
    PATH=$CORDIS_TOOLS/python/bin:$CORDIS_TOOLS/node/node_modules/.bin:$PATH
    scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT
    ruff check --no-cache .
    ruff format --no-cache --check .
    # The helpers are checked where they are used: in a new project, beside its bindings.
    cargo run --quiet --locked -- new "$scratch/python" --lang python 2>/dev/null
    (cd "$scratch/python" && componentize-py -d wit bindings bindings && mypy .)
    cargo run --quiet --locked -- new "$scratch/ts" --lang ts 2>/dev/null
    (cd "$scratch/ts" && jco guest-types wit --quiet --out-dir bindings && tsc)
    tsc --project sdk/tsconfig.json
    tsc --project runtime/bridges/src/web/page/tsconfig.json

# Install Cordis, DeepSeek Harness and Extism. It needs micromamba for Node.js 24, and Linux
peers:
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p "$CORDIS_TOOLS/peers" && cp -R benches/peers/* "$CORDIS_TOOLS/peers" && cd "$CORDIS_TOOLS/peers"
    [ -d node ] || micromamba create --yes --quiet --prefix "$PWD/node" --override-channels --channel conda-forge nodejs=24 ripgrep
    PATH=$PWD/node/bin:$PATH
    npm install --no-audit --no-fund --loglevel error
    # npm takes minutes to resolve it.
    (cd harness && npx --yes pnpm@10 install --silent --ignore-scripts --config.node-linker=hoisted)
    [ -d extism ] || python3 -m pip install --quiet --no-deps --target extism extism-sys==1.41.0
    cc -O2 -Wall -Werror -o time-extism extism.c -Lextism/extism_sys -lextism_sys -Wl,-rpath,"$PWD/extism/extism_sys"

# Measure the release build beside its peers, or only the groups that are named
bench *groups: peers
    cargo bench --locked --bench peers -- "$@"

# Pack the release binary into target/dist
dist:
    #!/usr/bin/env bash
    set -euo pipefail
    cargo build --locked --release
    target=${CARGO_TARGET_DIR:-target}
    name=runtime-$("$target/release/runtime" --version | cut -d' ' -f2)-$(rustc --print host-tuple)
    rm -rf "$target/dist/$name" && mkdir -p "$target/dist/$name"
    cp -R "$target/release/runtime" README.md CHANGELOG.md LICENSE-* docs wit "$target/dist/$name"
    tar -czf "$target/dist/$name.tar.gz" -C "$target/dist" "$name"
    echo "$target/dist/$name.tar.gz"
