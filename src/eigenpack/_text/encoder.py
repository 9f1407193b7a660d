"""The public class `Encoder`, which gives a name to the user's own way of embedding texts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from .._core.accepted import MatrixLike
from .._core.errors import InputError, positive, require_extra, whole_number


@dataclass(frozen=True)
class Encoder:
    """A function or a service that embeds texts. Give it as `model=`, or to a search as `encoder=`.

    Vectors and stores record only its name, so give it again wherever texts are to be embedded.

    Parameters
    ----------
    function : callable
        It takes a list of strings, each after any prompt, and returns a vector for each. It is
        given up to 2,048 at once.
    name : str
        Vectors with another name are never mixed with these, so change it when the function does.

    Raises
    ------
    InputError
        If `function` cannot be called, or `name` is empty.
    """

    function: Callable[[list[str]], MatrixLike]
    _: KW_ONLY
    name: str

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                f"function is {self.function!r:.60}; expected a function of a list of texts."
            )
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"name is {self.name!r}; expected a name to record, such as 'mine'.")

    @classmethod
    def from_endpoint(
        cls,
        model: str,
        *,
        url: str | None = None,
        name: str | None = None,
        dimensions: int | None = None,
        key_variable: str = "OPENAI_API_KEY",
        batch_size: int | None = None,
        timeout: float = 120.0,
        retries: int = 6,
    ) -> Encoder:
        """Return an encoder that asks a service with OpenAI's protocol, as Ollama, vLLM and TEI do.

        If a job fails, the vectors that had arrived are kept, and running it again asks only for
        the rest.

        Parameters
        ----------
        model : str
            The service's name for the model.
        url : str, optional
            The address before "/embeddings", such as "http://localhost:11434/v1". By default it is
            OPENAI_BASE_URL, or else OpenAI's own. It is never recorded.
        name : str, optional
            The name to record, if that is not `model`.
        dimensions : int, optional
            The width to ask for, from a model that has several.
        key_variable : str
            The environment variable that holds the key. A local service needs none.
        batch_size : int, optional
            The most texts in one request. By default it is 32, or 512 for OpenAI's own service.
        timeout : float
        retries : int
            A request may take this many seconds, and is tried again this many times.

        Raises
        ------
        InputError
            If an argument is not of that kind, or `url` holds a password.
        """
        require_extra("openai", "openai")
        from .endpoint import Endpoint, checked_url

        if not isinstance(model, str) or not model.strip():
            raise InputError(f"model is {model!r}; expected the service's name for a model.")
        endpoint = Endpoint(
            model,
            checked_url(url),
            None if dimensions is None else whole_number("dimensions", dimensions),
            key_variable,
            None if batch_size is None else whole_number("batch_size", batch_size, 1, 2048),
            positive("timeout", timeout),
            whole_number("retries", retries, 0),
        )
        return cls(endpoint, name=model if name is None else name)
