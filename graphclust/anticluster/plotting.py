"""The balance plot."""

from html import escape

import numpy as np
import plotly.graph_objects as go

from graphclust.partition.result import Result

MAX_ROWS = 30  # the least balanced statistics are shown
MAX_GROUPS = 60  # markers per row, at evenly spaced ranks that include the extremes
_SERIES = (("These groups", "#1f6fb2", -0.17), ("A random split", "#d9822b", 0.17))


def build_balance_figure(result: Result) -> go.Figure:
    """Plot each group's statistics as offsets from those of all items, in standard deviations."""
    details = result.details
    values, scales = details["by_group"], np.where(details["units"] > 0, details["units"], 1)
    # Identically distributed groups have larger sample deviations than the whole, so undo Bessel's correction.
    sizes, n_items = np.bincount(result.labels)[result.labels[details["group_members"]]], len(result.labels)
    is_deviation = np.array([name == "sd" for name in details["statistics"]], bool)[:, None, None]
    comparable = values * np.where(is_deviation, np.sqrt((1 - 1 / sizes) * n_items / max(n_items - 1, 1)), 1)
    offsets = (comparable - details["overall"][:, None, None]) / scales[:, None, None]
    max_offsets = np.nan_to_num(np.abs(offsets[:, 0])).max(axis=1)
    rows = np.sort(np.argsort(-max_offsets, kind="stable")[:MAX_ROWS])
    ranks = np.unique(np.linspace(0, values.shape[2] - 1, MAX_GROUPS).round().astype(int))
    figure = go.Figure()
    for split, (name, color, shift) in enumerate(_SERIES):
        groups = np.argsort(offsets[rows, split], axis=1)[:, ranks]
        cells = rows[:, None], split, groups
        figure.add_scatter(
            x=offsets[cells].ravel(),
            y=np.repeat(np.arange(len(rows)) + shift, len(ranks)),
            customdata=np.column_stack(
                [result.labels[details["group_members"]][groups].ravel(), values[cells].ravel()]
            ),
            hovertemplate="group %{customdata[0]}: %{customdata[1]:.5g}",
            mode="markers",
            marker={"color": color, "size": 8, "opacity": 0.65},
            name=name,
        )
    # Plotly interprets HTML tags in labels.
    labels = [escape(f"{details['features'][row][:50]}: {details['statistics'][row]}", quote=False) for row in rows]
    note = f" (the {len(rows)} least balanced of {len(values)} statistics)" if len(rows) < len(values) else ""
    return figure.update_layout(
        template="plotly_white",
        title=f"Balance of the groups{note}",
        xaxis={"title": "Group minus all items, in standard deviations", "zerolinecolor": "#888"},
        yaxis={"tickvals": list(range(len(rows))), "ticktext": labels, "range": [len(rows) - 0.4, -0.6]}
        | {"zeroline": False, "automargin": True},
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        height=200 + 32 * len(rows),
    )
