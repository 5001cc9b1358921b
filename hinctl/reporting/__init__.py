"""The HTML report: what it is about, its plots, and its page."""
