"""Compiles a .cu file's host code for Windows, around the device code of the Linux build.

nvcc cannot compile for MinGW, so clang does. It compiles the file followed by a few generated
lines, which hold the fatbin and register each of its kernels. A kernel's mangled name differs
between the systems, so each is named in C++ there. The build therefore fails unless the host code
and the fatbin have the same kernels, with parameters of the same types and sizes.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from fatbin import kernels, read_fatbin

TEMPLATE = """\
#include "base/os/windows/cuda/prelude.h"
#include "{source}"

asm(".section .rdata,\\"dr\\"\\n.balign 16\\nsono_fatbin:\\n.incbin \\"{fatbin}\\"\\n.text");
extern "C" const char sono_fatbin[];

template <size_t... BYTES, class... Parameters>
static void sono_register(void *code, void (*kernel)(Parameters...), const char *name)
{{
    static_assert(((sizeof(Parameters) == BYTES) && ...), "a parameter has another size on Linux");
    __cudaRegisterFunction(code, (const void *)kernel, name, name);
}}

__attribute__((constructor)) static void sono_register_all()
{{
    static const struct {{
        int magic, version;
        const void *fatbin, *unused;
    }} wrapper = {{0x466243b1, 1, sono_fatbin, nullptr}};
    [[maybe_unused]] void *code = __cudaRegisterFatBinary(&wrapper);
{registrations}
}}
"""


def in_windows_terms(signature: str) -> str:
    """size_t and int64_t are `long` on Linux. Unnamed namespaces need no naming in their file."""
    signature = re.sub(r"(?<!long )\blong\b(?! long| double)", "long long", signature)
    return signature.replace("(anonymous namespace)::", "").removeprefix("void ")


def registration(mangled: str, signature: str, sizes: list[int]) -> str:
    name, parameters = split_call(in_windows_terms(signature))
    kernel = f"static_cast<void (*){parameters}>(::{name})"
    return f'    sono_register<{", ".join(map(str, sizes))}>(code, {kernel}, "{mangled}");'


def split_call(signature: str) -> tuple[str, str]:
    """Splits at the bracket that opens the parameters; a template's arguments may have others."""
    depth = 0
    for at in reversed(range(len(signature))):
        depth += {")": 1, "(": -1}.get(signature[at], 0)
        if depth == 0:
            return signature[:at], signature[at:]
    raise ValueError(f"{signature} is not a function")


def output_of(*words: str | Path, given: str = "") -> list[str]:
    return subprocess.check_output(words, input=given, text=True).splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "source", "linux_object", "output", "nm":
        parser.add_argument(name, type=Path)
    parser.add_argument("compiler", nargs=argparse.REMAINDER, help="clang and its options")
    args = parser.parse_args()
    if args.linux_object.stat().st_mtime < args.source.stat().st_mtime:
        sys.exit(f"{args.linux_object} is older than its source; build for Linux first")

    fatbin = read_fatbin(args.linux_object)
    found = kernels(fatbin)
    signatures = output_of("c++filt", given="\n".join(found))
    lines = [registration(n, s, found[n]) for n, s in zip(found, signatures, strict=True)]
    fatbin_path, whole = args.output.with_suffix(".fatbin"), args.output.with_suffix("")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    fatbin_path.write_bytes(fatbin)
    whole.write_text(
        TEMPLATE.format(source=args.source, fatbin=fatbin_path, registrations="\n".join(lines))
    )
    if subprocess.call([*args.compiler, "-c", whole, "-o", args.output]):
        sys.exit(f"{args.source}: its host code did not compile for Windows")

    symbols = output_of(args.nm, "--defined-only", "--just-symbols", args.output)
    stubs = {name for name in symbols if name.startswith("_Z") and "__device_stub__" in name}
    if len(stubs) != len(found):
        args.output.unlink()
        sys.exit(f"{args.source}: the host code has {len(stubs)} kernels, the fatbin {len(found)}")


if __name__ == "__main__":
    main()
