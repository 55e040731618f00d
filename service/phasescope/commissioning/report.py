"""The acceptance report: one HTML file, with its pictures inside."""

import io
from html import escape

from matplotlib.figure import Figure

from phasescope.commissioning.sections import Rows, Section
from phasescope.plots.pictures import data_url

REPORT = "acceptance.html"
_STYLE = (
    "body{font-family:sans-serif;max-width:62em;margin:2em auto;padding:0 1em}img{max-width:100%}"
    "table{border-collapse:collapse;margin:1em 0}td,th{border:1px solid #bbb;padding:.2em .6em;"
    "text-align:left}"
)


def _table(rows: Rows) -> str:
    header, *body = ([escape(cell) for cell in row] for row in rows)
    lines = [f"<th>{'<th>'.join(header)}", *(f"<td>{'<td>'.join(row)}" for row in body)]
    return f"<table><tr>{'<tr>'.join(lines)}</table>"


def _image(figure: Figure, title: str) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    return f'<img alt="{escape(title)}" src="{data_url(picture.getvalue())}">'


def report_html(name: str, sections: list[Section], pictures: dict[str, Figure]) -> str:
    """`pictures` go by the title of their section."""
    title = f"Commissioning of {escape(name)}"
    parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>']
    parts.append(f"<style>{_STYLE}</style><h1>{title}</h1><p>Every figure here is simulated.</p>")
    for section in sections:
        parts.append(f"<h2>{escape(section.title)}</h2>")
        parts += [f"<p>{escape(paragraph)}</p>" for paragraph in section.paragraphs]
        parts += map(_table, section.tables)
        if section.title in pictures:
            parts.append(_image(pictures[section.title], section.title))
    return "\n".join(parts)
