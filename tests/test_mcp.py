"""`eigenpack mcp`, asked by the official client over standard input and output."""

import json
import os
import sys

from document_samples import write
from mcp import Client, StdioServerParameters
from samples import sentences

import eigenpack as ep


async def test_an_agent_searches_and_reads_within_bounds(tmp_path, sentence_model):
    story = "\n\n".join(sentences(99))
    files = {"sea.md": f"# Sea\n\n{story}\n\n## Faults\n\nErrno 98 is brine."}
    with ep.Collection(tmp_path / "docs", model=sentence_model) as docs:
        docs.sync(write(tmp_path / "notes", files))
        texts = [record["text"] for record in docs.records()]
    huge = {"text": ["whale " * 50_000] * 30, "note": ["x" * 50_000] * 30}
    ep.pack([[1.0]] * 30, exact=True, metadata=huge, keywords="text").save(tmp_path / "huge.epk")
    words = ["-m", "eigenpack", "mcp", str(tmp_path / "docs"), str(tmp_path / "huge.epk")]
    async with Client(
        StdioServerParameters(command=sys.executable, args=words, env={**os.environ})
    ) as client:

        async def call(tool, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert (result.is_error, len(result.content)) == (fails, 1), result
            assert len(result.model_dump_json()) < 22_000
            return result.content[0].text

        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
            "search": True,
            "read_around": True,
        }
        name, head, text = (await call("search", query="Errno 98", k=1)).split("\n", 2)
        assert name == "In the collection docs:"
        cited = json.loads(head)
        assert (cited["source"], cited["heading"], cited["line"]) == ("sea.md", "Sea > Faults", 201)
        assert text == texts[-1]
        around = await call("read_around", key=cited["key"], count=2)
        assert [text in around for text in texts[-4:]] == [False, True, True, True]
        assert "No hits." in await call("search", query="sea", where={"source": "none"})
        assert (await call("search", query="whale", k=20, collection="huge")).count('{"key"') == 20
        assert "no key" in await call("read_around", True, key="x" * 50_000)
        assert "operator" in await call("search", True, query="a", where={"line": {"~": 1}})
        await call("search", True, query="a", k=21)
        await call("x" * 50_000, True)
        await call("search", True, query="a", **{"x" * 50_000: 1})
        await call("search", True, query="a" * 50_000)
        await call("search", True, query="a", collection=str(tmp_path / "docs"))
        assert "filter" in await call("search", True, query="a", filter={"source": "none"})
