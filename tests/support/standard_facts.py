"""Sources whose PTX shows what the standard headers mean, so that two compilers can be compared.

Each fact is a variable `fact_N`, which holds an expression's value, and an instance of `type_N`,
whose mangled name holds the expression's type.
"""

import itertools
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from support.build import ROOT
from support.nvcc import nvcc_of

HEADERS = ROOT / "engines/nvrtc/plan/std_headers"

_PRELUDE = """
enum Plain { kPlain };
enum class Scoped : short {};
enum Sized : long {};
struct Wrapper { __host__ __device__ operator float() const; };
struct Empty {};
struct Padded { char a; double b; };
struct Derived : Padded { __device__ Derived(); __device__ Derived(const Derived&); };
struct Abstract { virtual __device__ void f() = 0; };
union Either { int a; float b; };
struct Refused {};
template <class T> __device__ T Any();
template <int N, class T> __device__ int type_;
"""


def includes(names: Iterable[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in names)


def source_of(head: str, values: Sequence[str] = (), types: Sequence[str] = ()) -> str:
    """A source with a fact for the type and value of each of `values`, and for each of `types`."""
    lines = [f"__device__ auto fact_{n} = {value};" for n, value in enumerate(values)]
    named = [f"decltype(fact_{n})" for n in range(len(values))] + list(types)
    lines += [f"template __device__ int type_<{n}, {name}>;" for n, name in enumerate(named)]
    return head + _PRELUDE + "\n".join(lines) + "\n"


def facts_in(ptx: bytes, labels: Sequence[str]) -> dict[str, str]:
    """The facts of a source_of(), where `labels` are its values and then its types."""
    text = ptx.decode()
    facts = {labels[int(n)]: name for n, name in re.findall(r"_Z5type_ILi(\d+)E(\w+)E", text)}
    for n, value in re.findall(r" fact_(\d+)\b(.*);", text):
        facts[labels[int(n)]] += value
    assert set(facts) == set(labels)
    return facts


def calls(functions: str, types: Sequence[str], arity: int) -> list[tuple[str, tuple[str, ...]]]:
    return list(itertools.product(functions.split(), itertools.product(types, repeat=arity)))


def call_source(head: str, cases: Sequence[tuple[str, tuple[str, ...]]]) -> str:
    """A source with the result type of each call, or `Refused` for one that does not compile."""
    helpers, types = {}, []
    for function, arguments in cases:
        name = f"call_{function.replace('::', '_')}"
        helpers[name] = (
            f"template <class... T> __device__ auto {name}(int)"
            f" -> decltype({function}(Any<T>()...));\n"
            f"template <class...> __device__ Refused {name}(...);\n"
        )
        types.append(f"decltype({name}<{', '.join(arguments)}>(0))")
    return source_of(head, types=types).replace(_PRELUDE, _PRELUDE + "".join(helpers.values()))


def nvcc_output(folder: Path, source: str, *options: str) -> bytes:
    (folder / "oracle.cu").write_text(source)
    command = [str(nvcc_of()), "-arch=sm_90", *options, "oracle.cu", "-o", "oracle.out"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return (folder / "oracle.out").read_bytes()
