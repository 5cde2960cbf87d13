"""The site's index: a static tree in a folder or on a web server, or a package server with the upload API."""

from tfwheels.index.publishing import Published, check_publishing, publish
from tfwheels.index.taking import fill_store, lookup

__all__ = ["Published", "check_publishing", "fill_store", "lookup", "publish"]
