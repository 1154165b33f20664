"""MkDocs hooks that bring the rest of the repository into the site.

The manual's links are relative paths that work in a checkout, and some lead out of docs/. Their
targets become pages too: the README is the home page, and a source file is shown as code. A link
to a file that does not exist leads to no page, which fails the build.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

PAGES_AT_THE_ROOT = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing/index.md",
}
# Code comes first, so that a lambda such as `[&](Tensor x)` is not taken for a link.
CODE_OR_LINK = re.compile(
    r"^```.*?^```|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)(?P<anchor>#[^)\s]*)?\)", re.S | re.M
)
LANGUAGES = {".h": "c", ".hpp": "cpp", ".ll": "llvm", ".txt": "cmake", ".yml": "yaml"}


def address(file: Path) -> str:
    """Where a file of the repository is among the site's pages."""
    if file.is_relative_to("docs"):
        return file.relative_to("docs").as_posix()
    # MkDocs leaves out names that start with a dot.
    return PAGES_AT_THE_ROOT.get(str(file), f"source/{str(file).lstrip('.')}.md")


def origin(page: File) -> Path:
    """The file of the repository that a page of prose was made from."""
    at_the_root = {uri: Path(name) for name, uri in PAGES_AT_THE_ROOT.items()}
    return at_the_root.get(page.src_uri, Path("docs", page.src_uri))


def target(page: File, path: str) -> Path:
    return Path(os.path.normpath(origin(page).parent / path))


def source_page(root: Path, file: Path) -> str:
    if (root / file).is_dir():
        text = "\n".join(sorted(entry.name for entry in (root / file).iterdir()))
    elif file.suffix == ".onnx":
        text = "A binary file."
    else:
        text = (root / file).read_text()
    language = LANGUAGES.get(file.suffix, file.suffix[1:] or "text")
    return f"---\nsearch:\n  exclude: true\n---\n# `{file}`\n\n``````{language}\n{text}\n``````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    for name, uri in PAGES_AT_THE_ROOT.items():
        files.append(File.generated(config, uri, content=(root / name).read_text()))

    linked = {
        target(page, link["path"])
        for page in files.documentation_pages()
        for link in CODE_OR_LINK.finditer(page.content_string)
        if link["path"]
    }
    for file in sorted(linked):
        if address(file).startswith("source/") and (root / file).exists():
            text, unlisted = source_page(root, file), InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, address(file), content=text, inclusion=unlisted))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def on_the_site(link: re.Match[str]) -> str:
        if not link["path"]:
            # In a table, a forge needs the bars of code escaped. MkDocs would show the escapes.
            line_start = markdown.rfind("\n", 0, link.start()) + 1
            return link[0].replace("\\|", "|") if markdown[line_start] == "|" else link[0]
        folder = Path(page.file.src_uri).parent
        path = os.path.relpath(address(target(page.file, link["path"])), folder)
        return f"]({path}{link['anchor'] or ''})"

    is_source = page.file.src_uri.startswith("source/")
    return markdown if is_source else CODE_OR_LINK.sub(on_the_site, markdown)
