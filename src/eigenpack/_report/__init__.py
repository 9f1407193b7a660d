"""Offline HTML pages: the report and the lab."""

from .._core.errors import require_extra

require_extra("report", "plotly", "jinja2", "sklearn")
