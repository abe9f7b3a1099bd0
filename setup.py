"""The package's metadata lives in pyproject.toml."""

from setuptools import setup

setup()
