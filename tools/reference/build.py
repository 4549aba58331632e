"""Builds the API reference in build/reference, and checks the names in it.

Each must have a comment, and be used by one of its folder's files in tests/project/every_call/.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from comments import for_doxygen

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OUTPUT = ROOT / "build/reference"
CALLS = Path("tests/project/every_call")
FOLDERS = (
    *("base", "backend", "tensor", "autograd", "ops", "hooks", "optim", "nn", "io"),
    *("data", "dist"),
)

# Members that mean the same in every type that has them.
BOILERPLATE = {"operator=", "operator==", "begin", "end", "Iterator", "End"}
# optim/rule.h and optim/schedules.h describe these once, for all rules and all schedules.
PROTOCOL = {
    *("name", "slots", "slot_names", "update", "check", "uses_slot", "slot_start", "constants"),
    *("norm_terms", "totals", "rests_at_zero", "is_always_lazy", "operator()"),
}
PROTOCOL_HEADERS = r"optim/(\w+_rules|adafactor|muon|soap|schedules)\.h"


@dataclass(frozen=True)
class Name:
    header: str
    scope: str
    name: str
    is_documented: bool
    use: str | None  # A pattern that a program matches where it uses the name.


def text_of(element: Element, tag: str) -> str:
    return "".join("".join(child.itertext()) for child in element.findall(tag)).strip()


def comment_of(element: Element) -> str:
    return text_of(element, "briefdescription") + text_of(element, "detaileddescription")


def header_of(element: Element) -> str:
    return element.findall("location")[0].attrib["file"].removeprefix("reel/")


def needs_no_comment(member: Element, owner: Element) -> bool:
    """Of a member of a type."""
    name, owner_name = text_of(member, "name"), text_of(owner, "compoundname")
    if name in BOILERPLATE or name.lstrip("~") == owner_name.rpartition("::")[2]:
        return True
    if re.search(r"\boverride\b", text_of(member, "argsstring")):
        return True
    if name in PROTOCOL and re.fullmatch(PROTOCOL_HEADERS, header_of(owner)):
        return True
    is_field = member.get("kind") == "variable"
    return is_field and name in re.findall(r"\w+", comment_of(owner))


def use_of(member: Element, is_in_type: bool) -> str | None:
    name = text_of(member, "name")
    if re.match(r"operator\b|~", name):
        return None
    if is_in_type and member.get("kind") == "variable":
        return rf"(\.|::){name}\b"
    return rf"\b{name}\b"


def names_in(compound: Element) -> Iterator[Name]:
    full_name = text_of(compound, "compoundname")
    scope, _, name = full_name.rpartition("::")
    is_type = compound.get("kind") in ("class", "struct", "concept")
    if compound.get("prot") == "private" or (is_type and name in BOILERPLATE):
        return
    if is_type:
        yield Name(header_of(compound), scope, name, bool(comment_of(compound)), rf"\b{name}\b")
    for member in compound.iter("memberdef"):
        if member.get("prot") == "private" or member.get("kind") == "friend":
            continue
        header, name = header_of(member), text_of(member, "name")
        is_documented = bool(comment_of(member)) or (is_type and needs_no_comment(member, compound))
        scope = full_name if is_type else ""
        yield Name(header, scope, name, is_documented, use_of(member, is_type))
        for value in member.findall("enumvalue"):
            label = text_of(value, "name")
            yield Name(header, name, label, True, rf"\b{name}::{label}\b")


def public_names() -> set[Name]:
    names: set[Name] = set()
    for kind in ("class", "struct", "concept", "namespace", "group"):
        for path in (OUTPUT / "xml").glob(f"{kind}*.xml"):
            for compound in ElementTree.parse(path).iter("compounddef"):
                names.update(names_in(compound))
    return names


def code_of(path: Path) -> str:
    """Without comments, strings and includes."""
    return re.sub(r'//.*|".*?"|#include.*', "", path.read_text())


def faults_of(names: set[Name]) -> Iterator[str]:
    programs = {
        folder: "".join(map(code_of, (ROOT / CALLS).glob(f"{folder}*.h"))) for folder in FOLDERS
    }
    for name in names:
        folder = name.header.partition("/")[0]
        label = f"{name.header}: {name.scope}{'::' if name.scope else ''}{name.name}"
        if not name.is_documented:
            yield f"{label} has no comment"
        if name.use and not re.search(name.use, programs[folder]):
            yield f"{label} is not used in {CALLS / folder}.h"


def copy_headers() -> None:
    for folder in FOLDERS:
        target = OUTPUT / "source/reel" / folder
        target.mkdir(parents=True)
        for header in (ROOT / folder).glob("*.h"):
            if text := for_doxygen(header.read_text(), folder, header.stem):
                (target / header.name).write_text(text)


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    copy_headers()
    environment = {**os.environ, "REEL_REFERENCE": str(HERE)}
    try:
        subprocess.run(["doxygen", HERE / "Doxyfile"], cwd=OUTPUT, env=environment, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"reference: Doxygen failed: {error}")
    names = public_names()
    if faults := sorted(set(faults_of(names))):
        sys.exit("\n".join(faults))
    print(f"reference: {len(names)} names, in {OUTPUT / 'html/index.html'}")


if __name__ == "__main__":
    main()
