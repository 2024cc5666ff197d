# shellcheck shell=bash
# Sourced by the other scripts. Sets $root and $build, and puts the scripts' Python first on PATH.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${CUBIND_BUILD_DIR:-$root/build}")
export CUBIND_BUILD_DIR=$build
export PATH=$build/venv/bin:$PATH

step() { printf '\n== %s\n' "$*"; }

# configure PRESET FOLDER [CMAKE OPTION]...: silent unless it fails.
configure() {
  local output
  output=$(cmake -S "$root" --preset "$1" -B "$2" "-DCUBIND_WERROR=${CUBIND_WERROR:-OFF}" \
    "${@:3}" 2>&1) || { echo "$output" >&2; return 1; }
}

# build_targets FOLDER [TARGET]...: with one job for each core, or for each 2 GiB of free memory.
build_targets() {
  local jobs
  jobs=$(awk -v cores="$(nproc)" '/^MemAvailable:/ {
    fit = int($2 / 2097152); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' /proc/meminfo)
  cmake --build "$1" --parallel "$jobs" -- "${@:2}"
}
