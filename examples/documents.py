"""Keep a collection in step with a folder, and answer a question with passages that can be cited.

This needs the extras `text` and `documents`. Run it again after editing the folder: only what has
changed is embedded. `eigenpack serve answers` then gives the same collection a search page.

Usage: python examples/documents.py FOLDER QUESTION
"""

import sys

import eigenpack as ep

folder, question = sys.argv[1:]
with ep.Collection("answers") as docs:
    print(docs.sync(folder, exclude="old/"))
    hits = docs.search(text=question, k=3, group_by="source").to_dict()
    for passage in hits["metadata"]:
        place = [f"{name} {passage[name]}" for name in ("page", "cell") if name in passage]
        if "line" in passage:
            place.append(f"lines {passage['line']}-{passage['last_line']}")
        print("-", ", ".join(filter(None, [passage["source"], passage.get("heading"), *place])))
    for key in hits["keys"][:1]:
        print("\nThe best passage, with the one before it and the one after:\n")
        print("\n\n".join(passage["text"] for passage in docs.around(key, 1)))
