"""FAKE_PACKAGE_FACTOR is the factor of new packages; one that is no number fails the build."""

import os

import fakec

from coldwarm.hook import captures

from .packages import serving


def install():
    fakec.compile = capturing


def capturing(function):
    site = captures.Site(function.__name__)

    def build(path):
        path.write_text(str(float(os.environ.get("FAKE_PACKAGE_FACTOR", "1"))))

    def find(path):
        if not path.exists():
            site.build(str(path), lambda: build(path))
        return 1

    return serving(function, find)
