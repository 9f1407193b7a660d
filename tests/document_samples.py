"""Small PDF, Word and notebook files, written out by hand for the tests of their readers."""

import io
import json


def pdf(pages, outline=()):
    """`pages` are lists of lines, and `outline` has pairs of a title and a page's index."""
    first_entry = 5 + 2 * len(pages)
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    ends = f"/First {first_entry} 0 R /Last {first_entry + len(outline) - 1} 0 R" if outline else ""
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 4 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        f"<< /Type /Outlines {ends} >>",
    ]
    for n, lines in enumerate(pages):
        drawn = "BT /F 11 Tf 14 TL 50 750 Td " + " ".join(f"({line}) '" for line in lines) + " ET"
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] "
            f"/Resources << /Font << /F 3 0 R >> >> /Contents {6 + 2 * n} 0 R >>",
            f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream",
        ]
    for n, (title, page) in enumerate(outline):
        later = f"/Next {first_entry + n + 1} 0 R" if n + 1 < len(outline) else ""
        objects.append(
            f"<< /Title ({title}) /Parent 4 0 R /Dest [{5 + 2 * page} 0 R /Fit] {later} >>"
        )
    text, places = "%PDF-1.4\n", []
    for number, body in enumerate(objects, 1):
        places.append(f"{len(text):010} 00000 n \n")
        text += f"{number} 0 obj\n{body}\nendobj\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{''.join(places)}"
    trailer = f"trailer << /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + trailer).encode()


def word(fill):
    """`fill` writes into a new document of python-docx."""
    import docx

    fill(document := docx.Document())
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def notebook(*cells):
    """Each cell is its type, its source and any outputs."""
    listed = [
        {"cell_type": kind, "source": source.splitlines(True), "outputs": outputs}
        for kind, source, *outputs in cells
    ]
    return json.dumps({"cells": listed, "nbformat": 4}).encode()


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root
