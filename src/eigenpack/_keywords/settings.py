"""Which fields of a store are searched by keyword, and in what language."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .._core.accepted import Json, Unchecked
from .._core.errors import InputError, one_of
from .._core.limits import MAX_TEXT_LENGTH
from .._core.records import looked_up
from .._core.values import Record


@dataclass(frozen=True)
class KeywordSettings:
    """The fields whose words are indexed, and the language of their stems, if there is one."""

    fields: tuple[str, ...]
    language: str | None = None

    def __str__(self) -> str:
        stems = f"with {self.language.title()} stems" if self.language else "with no stems"
        return f"{', '.join(map(repr, self.fields))}, {stems}"

    def texts_in(self, record: Record) -> list[str]:
        """Return the texts that a record has in the fields."""
        return [text for name in self.fields for text in texts_of(looked_up(record, name))]

    def reads_any(self, names: Collection[str]) -> bool:
        """Return whether any of the fields is, or lies inside, one of those of a record."""
        return any(f"{field}.".startswith(f"{name}.") for field in self.fields for name in names)


# A search with no keywords takes its snippets, and the texts for its reranker, from this field.
USUAL_TEXT = KeywordSettings(("text",))


def texts_of(value: Json) -> Iterator[str]:
    """Yield the texts in a field's value: a string, an integer's digits, or those of a list."""
    if type(value) is str:
        yield value
    elif type(value) is int:
        yield str(value)
    elif type(value) is list:
        for item in value:
            yield from texts_of(item)


def joined(texts: list[str]) -> str:
    """Return one row's texts as the single text to index. Raises InputError if it is too long."""
    if (length := sum(map(len, texts))) > MAX_TEXT_LENGTH:
        raise InputError(
            f"The text that starts {texts[0][:30]!r} has {length:,} characters; the limit for "
            f"keywords is {MAX_TEXT_LENGTH:,} a row. Cut it into passages, with split=True "
            "(--split)."
        )
    return "\n".join(texts)


def as_keyword_settings(fields: Unchecked, language: Unchecked) -> KeywordSettings | None:
    """Check the arguments `keywords` and `language`. Return None if they ask for no keywords."""
    if fields is None:
        if language is not None:
            raise InputError(
                f"language is {language!r}, but no field is named for keywords. Give keywords "
                "(--keywords) too, such as 'text'."
            )
        return None
    names = fields if isinstance(fields, list | tuple) else [fields]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(
            f"keywords is {fields!r}; expected the name of a field of metadata, such as 'text', "
            "or a list of names."
        )
    if language is not None:
        import Stemmer

        language = language.lower() if isinstance(language, str) else language
        one_of("language", language, Stemmer.algorithms())
    return KeywordSettings(tuple(dict.fromkeys(map(str, names))), language)


def settings_record(settings: KeywordSettings | None) -> dict[str, Json] | None:
    """Return `settings` as a dict to save as JSON."""
    return {"fields": list(settings.fields), "language": settings.language} if settings else None


def settings_from(record: Json) -> KeywordSettings | None:
    """Read what `settings_record` made. Raises ValueError if it is not that."""
    if record is None:
        return None
    try:
        return as_keyword_settings(list(record["fields"]), record["language"])
    except InputError as error:
        raise ValueError(error) from None
