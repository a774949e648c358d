"""Translate all the Cython modules to C in one process. The build runs this.

Meson would start Cython once for each module, and starting it takes several times as long as
translating one.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import Cython
from Cython.Compiler.Main import setuptools_main

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--sources", type=Path, nargs="+")
parser.add_argument("--folder", type=Path, help="where to write the C files")
parser.add_argument("--depfile", type=Path, help="where to list the .pxd files, for ninja")
arguments, flags = parser.parse_known_args()

headers = sorted(Path(__file__).parent.rglob("*.px[di]"))
shared_inputs = repr([Cython.__version__, flags, [each.read_bytes() for each in headers]]).encode()

# A C file is rewritten only if its inputs have changed, so that ninja need not recompile it.
for source in arguments.sources:
    output = arguments.folder / f"{source.stem}.c"
    stamp = output.with_suffix(".inputs")
    digest = hashlib.sha256(shared_inputs + source.read_bytes()).hexdigest()
    if output.exists() and stamp.exists() and stamp.read_text() == digest:
        continue
    stamp.unlink(missing_ok=True)
    sys.argv = ["cython", *flags, str(source), "-o", str(output)]
    setuptools_main()
    stamp.write_text(digest)

escaped = [str(each).replace(" ", r"\ ") for each in headers]
arguments.depfile.write_text(f"{arguments.sources[0].stem}.c: {' '.join(escaped)}\n")
