"""What the packaging scripts need to know about the workspace, from Cargo.

version          the version of the bridge
description      its one-line description
crates           the crates that are released, each as NAME-VERSION
installable      those of them that have a program, each as NAME VERSION
programs         the programs
needs CRATE      the released crates that CRATE depends on at any depth, each as NAME VERSION
notices TARGET   the licences of what is linked into the programs
"""

import json
import subprocess
import sys
from pathlib import Path


def cargo(*arguments):
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def packages(*arguments):
    return json.loads(cargo("metadata", "--format-version=1", *arguments))["packages"]


def programs(crate):
    return [target["name"] for target in crate["targets"] if "bin" in target["kind"]]


def needs(name):
    direct = {each["name"] for each in RELEASED[name]["dependencies"]} & RELEASED.keys()
    return direct.union(*map(needs, direct))


def notices(target):
    roots = [f"--package={crate['name']}" for crate in INSTALLABLE]
    tree = cargo("tree", *roots, "--target", target, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    yield "These programs contain the following crates. Their licence texts come after the list.\n"
    users = {}
    for crate in packages("--filter-platform", target):
        if not crate["source"] or (crate["name"], "v" + crate["version"]) not in linked:
            continue
        yield f"{crate['name']} {crate['version']}: {crate['license']}"
        for path in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if path.is_file() and path.name.upper().startswith(("LICENSE", "LICENCE", "COPYING", "NOTICE")):
                users.setdefault(path.read_text("utf-8", "replace").strip(), set()).add(crate["name"])
    for text, names in users.items():
        yield f"\n==== {', '.join(sorted(names))}\n\n{text}"


RELEASED = {crate["name"]: crate for crate in packages("--no-deps") if crate["publish"] != []}
INSTALLABLE = [crate for crate in RELEASED.values() if programs(crate)]
BRIDGE = RELEASED["remote-gateway-bridge"]
QUESTIONS = {
    "version": lambda: [BRIDGE["version"]],
    "description": lambda: [BRIDGE["description"]],
    "crates": lambda: [f"{name}-{crate['version']}" for name, crate in RELEASED.items()],
    "installable": lambda: [f"{crate['name']} {crate['version']}" for crate in INSTALLABLE],
    "programs": lambda: [program for crate in INSTALLABLE for program in programs(crate)],
    "needs": lambda crate: [f"{name} {RELEASED[name]['version']}" for name in sorted(needs(crate))],
    "notices": notices,
}

if len(sys.argv) < 2 or sys.argv[1] not in QUESTIONS:
    sys.exit(__doc__)
for line in QUESTIONS[sys.argv[1]](*sys.argv[2:]):
    print(line)
