"""Summaries of fits as self-contained HTML pages. Nothing is measured here."""

from posterity._report.pages import compare_page, fit_page, write

__all__ = ["compare_page", "fit_page", "write"]
