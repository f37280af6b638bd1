"""MkDocs hooks: bring the README, and the files that pages link to outside docs/, into the site."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "data/README.md": "data/README.md"}
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")


def _in_site(target: str) -> str:
    target = target.removeprefix("../").removeprefix("docs/")
    return PAGES.get(target, target)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, page in PAGES.items():
        files.append(File.generated(config, page, content=(ROOT / source).read_text("utf-8")))
    targets = {_in_site(target) for page in files.documentation_pages() for target in LINK.findall(page.content_string)}
    for target in sorted(targets):
        if target not in files.src_uris and (ROOT / target).is_file():
            files.append(File.generated(config, target, abs_src_path=str(ROOT / target)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return LINK.sub(lambda link: _in_site(link[0]), markdown)
