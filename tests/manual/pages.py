"""The manual's pages: their fenced blocks, and the links and commands in their prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
DOCS = REPOSITORY / "docs"
INDEX = DOCS / "README.md"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^( *)(```+|~~~+)(.*)\n((?s:.*?))^ *\2$", re.MULTILINE)


@dataclass
class Block:
    line: int
    # The anchor of the heading above it.
    section: str
    # The words after the opening fence.
    label: str
    text: str


def name_of(page: Path) -> str:
    """The page's path within the repository, such as `docs/guides/install.md`."""
    return str(page.relative_to(REPOSITORY))


def prose(text: str) -> str:
    return FENCE.sub("", text)


def anchors(text: str) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text()
    for fence in FENCE.finditer(text):
        before, body = text[: fence.start()], re.sub(f"(?m)^{fence[1]}", "", fence[4])
        yield Block(before.count("\n") + 1, anchors(before)[-1], fence[3].strip(), body)


def faults_in_prose(page: Path) -> Iterator[str]:
    text = prose(page.read_text())
    if re.search("```|~~~", text):
        yield "a fence is not closed"
    if page.is_relative_to(DOCS) and page != INDEX and f"({page.relative_to(DOCS)})" not in INDEX.read_text():
        yield f"{name_of(INDEX)} does not link to it"
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield f"the link to {path}#{anchor} leads nowhere"
    for command in re.findall(r"`mcpx ([a-z][^`]*)`", text):
        if not is_in_reference(command.split(" -- ")[0]):
            yield f"`mcpx {command}` is not in docs/cli.md"


def is_in_reference(command: str) -> bool:
    """Whether docs/cli.md has the command, its subcommand if it takes one, and each of its options."""
    common, *parts = re.split(r"^##+ (.*)", (DOCS / "cli.md").read_text(), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    name, verb, *_ = [*command.split(), ""]
    if re.fullmatch("[a-z]+", verb) and any(other.startswith(f"{name} ") for other in sections):
        name += f" {verb}"
    options = re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", command)
    known = re.findall(r"--?[\w-]+", common + sections.get(name, "") + " --help")
    return name in sections and set(options) <= set(known)
