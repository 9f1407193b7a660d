from .._core.errors import require_extra
from .inputs import EndpointUrl
from .serving import QueryModel, Stores, serving


def run(paths: Stores, model: QueryModel = None, endpoint: EndpointUrl = None) -> None:
    """Let an agent search and read, by the Model Context Protocol on standard input and output."""
    require_extra("server", "mcp")
    from .._server.agents import make_server

    with serving(paths, model, endpoint) as stores:
        make_server(stores).run()
