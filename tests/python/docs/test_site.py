"""The site's settings, on a manual of two pages. `make docs` builds the real one."""

import subprocess
import sys

import pytest

from folders import ROOT


def build(folder, link):
    (folder / "docs").mkdir()
    table = f"| Code | Link |\n| --- | --- |\n| `[&](a \\| b)` | [here]({link}) |\n"
    (folder / "docs" / "page.md").write_text(f"# Page\n\n{table}")
    (folder / "main.cpp").write_text("int main() { [](int x) {}(1); }\n")
    for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md"):
        (folder / name).write_text("# Title\n\n[The page](docs/page.md#page)\n")
    (folder / "scripts").symlink_to(ROOT / "scripts")
    (folder / "mkdocs.yml").write_text(
        f"INHERIT: {ROOT / 'mkdocs.yml'}\nplugins: []\n"
        "nav: [index.md, page.md, changelog.md, contributing/index.md]\n"
    )
    command = [sys.executable, "-m", "mkdocs", "build"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_link_to_a_source_file_shows_it_and_code_stays_as_it_is(tmp_path):
    result = build(tmp_path, "../main.cpp")
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "site/page/index.html").read_text()
    assert 'href="../source/main.cpp/"' in page
    assert "<td><code>[&amp;](a | b)</code></td>" in page
    assert "language-cpp" in (tmp_path / "site/source/main.cpp/index.html").read_text()


@pytest.mark.parametrize("link", ["gone.md", "../gone.cpp", "../README.md#gone", "#gone"])
def test_a_broken_link_fails_the_build(link, tmp_path):
    result = build(tmp_path, link)
    assert result.returncode != 0
    assert "gone" in result.stderr
