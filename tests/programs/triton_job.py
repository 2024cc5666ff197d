"""Compiles one small Triton kernel for each block size, with no GPU. Prints one JSON object."""

import argparse
import hashlib
import json
import multiprocessing
import os
import sys
import time

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def twice(x, BLOCK: tl.constexpr):
    at = x + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))


def compile_kernel(block, arch=90):
    heard = {}
    triton.knobs.compilation.listener = heard.update
    source = triton.compiler.ASTSource(
        twice, {"x": "*fp32", "BLOCK": "constexpr"}, {"BLOCK": block}
    )
    kernel = triton.compile(source, GPUTarget("cuda", arch, 32))
    return {
        "compiled": not heard["cache_hit"],
        "cubin": hashlib.sha256(kernel.asm["cubin"]).hexdigest(),
        "files": sorted(heard["metadata_group"].values()),
    }


def in_mid_compile(action):
    """Calls `action` after the next kernel is traced and looked for, and before it is lowered."""
    triton.compiler.compiler.CompileTimer.finished_ir_initialization = lambda _: action()


def fail_in_mid_compile(block):
    """Says `compiling`, fails after a line of input, and stays alive with the exception."""

    def stall():
        # Like a data loader's worker, the fork inherits every descriptor.
        if os.fork() == 0:
            os.closerange(0, 3)
            time.sleep(120)
            os._exit(0)
        print("compiling", flush=True)
        sys.stdin.readline()
        raise RuntimeError("the compile failed")

    in_mid_compile(stall)
    try:
        compile_kernel(block)
    except RuntimeError:
        print("failed", flush=True)
        time.sleep(120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", nargs="*", type=int, default=[32, 64])
    parser.add_argument("--arch", type=int, default=90)
    parser.add_argument("--fail", action="store_true")
    parser.add_argument("--in-workers", choices=multiprocessing.get_all_start_methods())
    parser.add_argument("--switch-ptxas", help="after a first kernel, as PyTorch does")
    args = parser.parse_args()
    if args.switch_ptxas:
        compile_kernel(16, args.arch)
        os.environ["TRITON_PTXAS_PATH"] = args.switch_ptxas
    if args.fail:
        fail_in_mid_compile(args.blocks[0])
    elif args.in_workers:
        with multiprocessing.get_context(args.in_workers).Pool(2) as pool:
            print(json.dumps(pool.map(compile_kernel, args.blocks)))
    else:
        print(json.dumps([compile_kernel(block, args.arch) for block in args.blocks]))
