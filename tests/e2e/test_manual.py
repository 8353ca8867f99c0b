"""What the manual points to exists."""

import re

from lib.paths import SOURCE

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]


def test_the_tests_that_it_names_exist():
    n_functions = 0
    for page in PAGES:
        for path, names in re.findall(r"`((?:unit|e2e|guest)/[\w/.]*)`((?:[:,] `\w+`)*)",
                                      page.read_text()):
            assert (SOURCE / "tests" / path).exists(), f"{page.name}: {path}"
            for name in re.findall(r"\w+", names):
                assert f" {name}(" in (SOURCE / "tests" / path).read_text(), f"{page.name}: {name}"
                n_functions += 1
    assert n_functions > 50


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_its_links_lead_somewhere():
    links = [(page, *link) for page in PAGES
             for link in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text())]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name}: {path}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
