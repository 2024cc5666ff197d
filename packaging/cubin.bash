# shellcheck shell=bash
# Bash completion, from the `cubin` on PATH, so that it always has that program's flags.
eval "$(cubin completion bash)"
