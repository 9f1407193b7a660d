"""The words of a text, phrases and snippets, on cases worked by hand."""

import pickle
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eigenpack as ep
from eigenpack._keywords.keyword_index import KeywordIndex
from eigenpack._keywords.postings import postings_of
from eigenpack._keywords.queries import parse_query
from eigenpack._keywords.settings import KeywordSettings
from eigenpack._keywords.words import stemmer, term_hash, words_in


def indexed(texts, language=None):
    rows = np.eye(len(texts), 2) + 1
    return ep.pack(rows, metadata={"text": texts}, keywords="text", language=language, exact=True)


def found(texts, query, language=None):
    return indexed(texts, language).search(text=query, k=99).keys.tolist()


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Hello, WORLD!", "hello world"),
        ("os.path.join(a)", "os.path.join os path join a"),
        ("E4711", "e4711 e 4711"),
        ("self.foo_bar", "self.foo_bar self foo_bar foo bar"),
        ("__init__", "__init__ init"),
        ("parseHTTPHeader2", "parsehttpheader2 parse http header 2"),
        ("CVE-2021-44228", "cve 2021 44228"),
        ("3.14", "3.14 3 14"),
        ("don\u2019t", "don't don t"),
        ("Straße \ufb01n Ｅ１", "strasse fin e1 e 1"),  # noqa: RUF001
        ("cafe\u0301 hy\u00adphen", "café cafe hyphen"),
        ("ΟΔΟΣ", "οδοσ"),
        ("Python编程语言。", "python 编 程 语 言 编程 程语 语言"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("กินข้าว", "กิ น ข้ า ว กิน นข้ ข้า าว"),
        ("+++ ... 🙂", ""),
    ],
)
def test_the_terms_of_a_text(text, terms):
    assert [t for w in words_in(text, stemmer(None)) for t in w.wholes + w.parts] == terms.split()


ODD = st.text(
    st.sampled_from("aB7_.,;:'\" -\n\0é\u0301\u00ad中文กิ\u2019\u00a0\uff0e🙂"), max_size=25
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.one_of(ODD, st.text(max_size=25)))
def test_a_text_has_the_same_terms_as_a_document_and_as_a_query(text):
    terms = list(parse_query(text, "english").counts)
    index = KeywordIndex.of(KeywordSettings(("text",)), postings_of([text], "english"))
    assert index.statistics(terms).frequencies == dict.fromkeys(terms, 1)
    assert (index.statistics([]).words > 0) == bool(terms)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "aB",
                    "7",
                    "x_y",
                    "a.b",
                    "é",
                    "中",
                    "文",
                    ",",
                    "-",
                    "'",
                    "FOO",
                    "foo",
                    "(",
                    "_",
                    ".",
                ],
                " ",
            ]
        ),
        max_size=9,
    )
)
def test_a_phrase_that_stands_in_a_text_has_no_term_that_the_text_lacks(pieces):
    text = "".join(pieces)
    held = parse_query(text, "english").counts.keys()
    for start, end in zip(*np.triu_indices(len(text) + 1, 1), strict=True):
        for phrase in parse_query(f'"{text[start:end].swapcase()}"', "english").phrases:
            if phrase.stands_in(" ".join(text.lower().split())):
                assert set(phrase.terms) <= held, (text, phrase)


def test_identifiers_are_found_whole_and_by_their_parts():
    texts = [
        "join the path to the os",
        "call os.path.join(a, b)",
        "E4711",
        "E4712 or 4711",
        "x.foo_bar",
    ]
    assert found(texts, "os.path.join") == [1, 0]
    assert sorted(found(texts, "join")) == [0, 1]
    assert found(texts, "e4711") == [2, 3]
    assert found(texts, "foo_bar") == found(texts, "bar") == [4]


def test_only_a_language_stems():
    texts = ["running dogs", "Häuser", "книгами"]
    assert found(texts, "run dog") == found(texts, "книга") == []
    assert found(texts, "run", "English") == [0]
    assert found(texts, "Haus", "german") == [1]
    assert found(texts, "книга", "russian") == [2]
    with pytest.raises(ep.InputError, match=r"language is 'klingon'; expected one of .*'english'"):
        indexed(texts, "klingon")


def test_scripts_without_spaces_prefer_neighbouring_characters():
    assert found(["京都的东边", "东京是首都", "大阪"], "东京") == [1, 0]
    assert found(["서울에서 왔다", "부산"], "서울") == [0]


def test_threads_stem_at_once():
    words, counts = [f"connection{'s' * (n % 2)}" for n in range(20_000)], Counter()
    threads = [
        threading.Thread(target=lambda: counts.update(list(map(stemmer("english"), words))))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(counts) == ["connect"]
    assert term_hash("connect") in parse_query("Connections", "english").counts


PHRASED = [
    "The connection was refused",
    "Connection\n  REFUSED by the host",
    "refused connection",
    "connections refused",
    "a reconnection refused",
    "connection, refused",
]


@pytest.mark.parametrize("quotes", ['""', "\u201c\u201d", "\u201e\u201c"])
def test_a_phrase_stands_as_it_is_quoted(quotes):
    assert found(PHRASED, f"why {quotes[0]}connection refused{quotes[1]}?", "english") == [1]


def test_every_phrase_must_stand_and_a_stray_mark_is_no_phrase():
    assert found(PHRASED, '"connection" "was refused"') == [0]
    assert found(PHRASED, '"host connection"') == []
    for query in ('"connection refused', '5" connection refused 3"', 'connection "" refused'):
        assert len(found(PHRASED, query)) == 6
    assert found(["C compiler", "a C++ compiler"], '"c++"') == [1]
    assert found(["东京是首都", "京都的东边"], '"京都"') == [1]
    assert found([["red", "wine"], ["red wine"]], '"red wine"') == [1]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.one_of(st.text(max_size=20), st.text("\"'*()[]{}:^~\\/+-!&|%;\0 aANDORNT", max_size=20)))
def test_no_text_is_an_error(query):
    hits = indexed(["a AND b", "NOT (c*)"]).search([1, 1], text=query)
    assert len(hits.snippets(5)) == len(hits.keys)


def test_a_long_query_and_a_long_text_are_refused(monkeypatch, tmp_path):
    index = indexed(["a", "b"])
    assert index.search(text="a" + " " * (2**14 - 1)).keys.tolist() == [0]
    with pytest.raises(ep.InputError, match=r"16,385 characters; the limit .* is 16,384"):
        index.search(text="a" + " " * 2**14)
    long, refusal = {"text": ["a " * 2**23 + "b"]}, r"16,777,217 characters; the limit"
    with ep.Collection(tmp_path) as docs:
        docs.add([1, 2], metadata=long)
        with pytest.raises(ep.InputError, match=refusal):
            docs.index_keywords("text")
        docs.update(0, metadata={"text": "a"})
        docs.index_keywords("text")
        for store in (index, docs):
            with pytest.raises(ep.InputError, match=refusal):
                store.add([1, 2], metadata=long)
            with pytest.raises(ep.InputError, match=refusal):
                store.update(0, metadata=long)
            assert store.search(text="a").keys.tolist() == [0]


def test_a_snippet_shows_the_best_stretch_with_its_words_marked():
    filler = "the filler goes on. " * 30
    text = f"A socket. {filler}Binding\nthe <b>sockets</b> fails with Errno 98 at times. {filler}"
    hits = indexed([text, "socket"], "english").search(text="bind socket errno")
    long, short = hits.snippets(60)
    assert str(long) == "…on. **Binding** the <b>**sockets**</b> fails with **Errno** 98 at…"
    assert [long.text[start:end] for start, end in long.marks] == ["Binding", "sockets", "Errno"]
    assert "&lt;b&gt;<mark>sockets</mark>&lt;/b&gt;" in long.html()
    assert short.to_dict() == {"text": "socket", "marks": [[0, 6]]}
    assert pickle.loads(pickle.dumps(hits)).snippets(60) == [long, short]


def test_snippets_of_other_scripts_of_batches_and_of_hits_with_no_such_word():
    index = indexed(["我住在东京的西边", "call os.path.join now", "nothing of the kind here"])
    each = index.search(text=["东京", "join", "zebra"]).snippets()
    assert [list(map(str, one)) for one in each] == [
        ["我住在**东京**的西边"],
        ["call **os.path.join** now"],
        [],
    ]
    assert str(index.search([1, 1], 1, text="zebra").snippets(12)[0]) == "nothing of…"
    with pytest.raises(ep.InputError, match="had no text="):
        index.search([1, 1]).snippets()
