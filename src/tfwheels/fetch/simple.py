"""Reads a project's page on a simple (PEP 503) index."""

from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urldefrag, urljoin

_ALGORITHMS = ("md5", "sha1", "sha256", "sha384", "sha512")


class Link(NamedTuple):
    """`algorithm` and `digest` are empty where the page gives no hash that we know. `yanked` is the reason."""

    url: str
    algorithm: str
    digest: str
    yanked: str

    @property
    def sha256(self) -> str | None:
        return self.digest if self.algorithm == "sha256" else None


class _Anchors(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[dict[str, str]] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and dict(attrs).get("href"):
            self.found.append({name: value or "" for name, value in attrs})


def links_of(page: str, address: str) -> dict[str, Link]:
    """By file name."""
    links = {}
    for anchor in _Anchors(page).found:
        url, fragment = urldefrag(urljoin(address, anchor["href"]))
        algorithm, _, digest = fragment.lower().partition("=")
        known = (algorithm, digest) if algorithm in _ALGORITHMS else ("", "")
        yanked = anchor.get("data-yanked") or "no reason given" * ("data-yanked" in anchor)
        links[unquote(url.rpartition("/")[2])] = Link(url, *known, yanked)
    return links
