"""Visualizations of a result: single views as plotly figures, and an interactive page that works offline."""

from graphclust.report.figures import VIEWS, plot
from graphclust.report.page import notebook_html, write_report

__all__ = ["VIEWS", "notebook_html", "plot", "write_report"]
