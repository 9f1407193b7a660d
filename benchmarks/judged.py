"""Judged collections for the benchmarks: texts, their vectors, and the relevant documents."""

from __future__ import annotations

import csv
import functools
import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import corpora
import numpy as np

ENGLISH, MULTILINGUAL = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGES = {"xquad-de": "german", "xquad-ru": "russian", "xquad-zh": None}
IDENTIFIERS = 500
# An identifier is put into each of these in turn, and after one of the collection's own questions.
FRAMES = ("What does {} mean?", "How do I fix the problem with {} in my work?", "where is {} used")


@dataclass(frozen=True)
class Judged:
    """Documents, known by their places, and queries with the grade of each relevant one."""

    texts: list[str]
    matrix: np.ndarray
    questions: list[str]
    queries: np.ndarray
    grades: list[dict[int, float]]
    language: str | None = "english"

    @property
    def judgements(self) -> dict[int, dict[int, float]]:
        return dict(enumerate(self.grades))


def _ids(name: str, part: str) -> list[str]:
    with (corpora.JUDGED / name / f"{part}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line)["_id"] for line in lines]


@corpora.cached
def judged_vectors(name: str, part: str, model: str) -> np.ndarray:
    return corpora.embed(corpora.judged_texts(name, part), model)


def beir(name: str, model: str = ENGLISH) -> Judged:
    """A folder in BEIR's layout, with up to `corpora.REAL_QUERIES` of its judged queries."""
    texts, questions = (corpora.judged_texts(name, part) for part in ("corpus", "queries"))
    order = np.random.default_rng(0).permutation(len(questions))[: corpora.REAL_QUERIES]
    if model == ENGLISH:
        matrix, queries = corpora.documents(name), corpora.real_queries(name)
    else:
        matrix = judged_vectors(name, "corpus", model)
        queries = judged_vectors(name, "queries", model)[order]
    place, ids = {key: n for n, key in enumerate(_ids(name, "corpus"))}, _ids(name, "queries")
    grades: dict[str, dict[int, float]] = defaultdict(dict)
    with (corpora.JUDGED / name / "qrels.tsv").open() as lines:
        for query, document, grade in list(csv.reader(lines, delimiter="\t"))[1:]:
            grades[query][place[document]] = float(grade)
    kept = [n for n, query in enumerate(order) if ids[query] in grades]
    asked = order[kept]
    return Judged(
        texts,
        np.array(matrix),
        [questions[n] for n in asked],
        queries[kept],
        [grades[ids[n]] for n in asked],
        LANGUAGES.get(name, "english"),
    )


def across(questions: str, documents: str) -> Judged:
    """One language's XQuAD questions ask another's paragraphs, which share little but names."""
    return replace(
        beir(questions, MULTILINGUAL),
        texts=(other := beir(documents, MULTILINGUAL)).texts,
        matrix=other.matrix,
        language=other.language,
    )


@functools.cache
def _definitions() -> tuple[list[str], dict[str, dict[int, float]]]:
    """WordNet's definitions, and those of each headword."""
    entries = corpora.wordnet()
    place = {text: n for n, text in enumerate(dict.fromkeys(text for _, text, _ in entries))}
    of_word: dict[str, dict[int, float]] = defaultdict(dict)
    for word, text, _ in entries:
        of_word[word][place[text]] = 1.0
    return list(place), of_word


def headwords() -> Judged:
    """A word asks for its definitions, which seldom have it. Keywords can only do harm here."""
    texts, of_word = _definitions()
    words = sorted(of_word)
    words = [words[n] for n in np.random.default_rng(0).permutation(len(words))[:1000]]
    queries = np.array(corpora.headwords()[:1000])
    return Judged(
        texts, np.array(corpora.definitions()), words, queries, [of_word[w] for w in words]
    )


def gcide() -> str:
    path = corpora.installed(Path("/usr/share/dictd/gcide.dict.dz"), "dict-gcide")
    return gzip.decompress(path.read_bytes()).decode("latin-1")


@functools.cache
def _paraphrases() -> list[tuple[str, str]]:
    """Words that have one sense in each dictionary, with their definitions of 1913."""
    of_word, found = _definitions()[1], {}
    for entry in re.split(r"\n\n(?=\S)", gcide()):
        word, body = entry.split(" \\")[0].lower(), entry.partition("\n")[2]
        if "[1913 Webster]" in body and "WordNet" not in body and not re.search(r"\b2\. ", body):
            plain = re.sub(r"(?s)^[^\[]*\]|\[.*?\]|\(.*?\)|[{}]|--.*", " ", body.split("\n\n")[0])
            if len(of_word.get(word, ())) == 1 and 6 <= len(words := plain.split()) <= 30:
                found[word] = " ".join(words)
    pairs = sorted(found.items())
    return [pairs[n] for n in np.random.default_rng(0).permutation(len(pairs))[:1000]]


@corpora.cached
def paraphrase_vectors() -> np.ndarray:
    return corpora.embed([text for _, text in _paraphrases()])


def paraphrases() -> Judged:
    """GCIDE's definition of a word asks for WordNet's."""
    (texts, of_word), (words, questions) = _definitions(), zip(*_paraphrases(), strict=True)
    matrix, queries = np.array(corpora.definitions()), np.array(paraphrase_vectors())
    return Judged(texts, matrix, list(questions), queries, [of_word[word] for word in words])


def _identifiers(name: str, form: str) -> tuple[list[str], list[dict[int, float]]]:
    """Queries with words that have a letter, and a digit or an underscore, and are in one text."""
    judged = beir(name)
    words = [set(re.findall(r"\w{4,}", text.lower())) for text in judged.texts]
    counts = Counter(word for each in words for word in each)
    rare = sorted(
        (word, place)
        for place, each in enumerate(words)
        for word in each
        if counts[word] == 1 and re.search("[a-z]", word) and re.search(r"[\d_]", word)
    )
    questions, grades = [], []
    for n, chosen in enumerate(np.random.default_rng(0).permutation(len(rare))[:IDENTIFIERS]):
        word, place = rare[chosen]
        word = re.search(rf"(?i)\b{re.escape(word)}\b", judged.texts[place])[0]
        frames = {"alone": "{}", "framed": FRAMES[n % len(FRAMES)]}
        other = judged.questions[n].replace('"', "")
        questions.append(frames[form].format(word) if form in frames else f"{other} {word}")
        grades.append({place: 1.0})
    return questions, grades


@corpora.cached
def identifier_vectors(name: str, form: str) -> np.ndarray:
    return corpora.embed(_identifiers(name, form)[0])


def identifiers(name: str, form: str) -> Judged:
    """A collection's identifiers: "alone", "framed" by a question, or "appended" to another's."""
    questions, grades = _identifiers(name, form)
    queries = np.array(identifier_vectors(name, form))
    return replace(beir(name), questions=questions, queries=queries, grades=grades)


XQUAD = ("xquad-en", "xquad-de", "xquad-ru", "xquad-zh")
SETS: dict[str, Callable[[], Judged]] = {
    **{name: functools.partial(beir, name) for name in ("scifact", "code", *XQUAD)},
    **{f"{name}, multilingual": functools.partial(beir, name, MULTILINGUAL) for name in XQUAD},
    "xquad, German on English": functools.partial(across, "xquad-de", "xquad-en"),
    "xquad, English on Russian": functools.partial(across, "xquad-en", "xquad-ru"),
    "headwords": headwords,
    "paraphrases": paraphrases,
    **{
        f"{name}'s identifiers, {form}": functools.partial(identifiers, name, form)
        for name in ("scifact", "code")
        for form in ("alone", "framed", "appended")
    },
}
