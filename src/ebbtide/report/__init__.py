"""What people see of their context: a page, and figures for the terminal."""

from ebbtide.report.live import live_page

__all__ = ["live_page"]
