# shellcheck shell=bash
# Sourced from the top of the checkout. Each function installs what is missing and puts it on the path.
tools=$PWD/target/tools
export PIP_DISABLE_PIP_VERSION_CHECK=1

apt_get() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 "$@"
}

apt_install() {
    apt_get update
    apt_get install --no-install-recommends "$@"
}

# need_command COMMAND DEBIAN_PACKAGE
need_command() {
    command -v "$1" >/dev/null || apt_install "$2"
}

# need_environment MAKER NAME PACKAGE...
need_environment() {
    local maker=$1 directory=$tools/$2
    shift 2
    # The mark holds the path, because a copied or moved environment still points at its old place.
    if [ "$(cat "$directory/installed" 2>/dev/null)" != "$directory $*" ]; then
        rm -rf "$directory"
        "$maker" "$directory" "$@"
        echo "$directory $*" >"$directory/installed"
    fi
    PATH=$directory/bin:$PATH
}

need_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
}

from_pypi() {
    need_venv
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet "${@:2}"
}

from_conda_forge() {
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}"
}

from_npm() {
    need_command npm npm
    npm install --silent --no-audit --no-fund --prefix "$1" "${@:2}"
    ln -s node_modules/.bin "$1/bin"
}

# The real Claude Code and Codex, as `claude` and `codex`, and their ACP adapters, as `claude-agent-acp` and `codex-acp`.
# Claude's adapter needs Node 22. Run them only with loopback alone, an emptied environment and a made-up key.
need_agents() {
    need_environment from_npm agents node@22 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 \
        @agentclientprotocol/claude-agent-acp@0.117.1 @agentclientprotocol/codex-acp@2.14.1
}

# Zig compiles and links C for the other platforms, and for an older glibc.
need_zig() {
    need_environment from_pypi zig ziglang==0.17.1 cargo-zigbuild==0.24.1
    export CARGO_ZIGBUILD_PYTHON_PATH=$tools/zig/bin/python
    export CARGO_ZIGBUILD_CACHE_DIR=$tools/zig/wrappers ZIG_GLOBAL_CACHE_DIR=$tools/zig/cache
}

# need_rust_target TARGET: Rust with the standard library of aarch64-apple-darwin or aarch64-unknown-linux-gnu.
need_rust_target() {
    if [ -d "$(rustc --print target-libdir --target "$1")" ]; then
        return
    elif command -v micromamba >/dev/null; then
        need_environment from_conda_forge rust {rust,rust-std-aarch64-{apple-darwin,unknown-linux-gnu}}=1.94.0
    else
        rustup target add "$1"
    fi
}

# Sets $arm_root to a directory with qemu and Arm's C library. They are unpacked, since installing qemu would register
# it with the kernel.
need_qemu() {
    arm_root=$tools/qemu
    [ ! -d "$arm_root" ] || return 0
    rm -rf "$arm_root.new"
    mkdir -p "$arm_root.new"
    apt_get update
    (
        cd "$arm_root.new" || exit
        # Since Debian 13, qemu-user-static holds only links into qemu-user.
        apt-get download -qq qemu-user qemu-user-static libc6-arm64-cross libgcc-s1-arm64-cross
        for package in *.deb; do
            dpkg-deb --extract "$package" .
            rm "$package"
        done
    )
    mv "$arm_root.new" "$arm_root"
}
