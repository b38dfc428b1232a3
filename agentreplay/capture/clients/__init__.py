"""The HTTP clients that are hooked. Each module has an `install(board, patches)`."""

from agentreplay.capture.clients import httpx

CLIENTS = (httpx,)
