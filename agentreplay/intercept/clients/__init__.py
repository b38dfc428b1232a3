"""The HTTP clients that are hooked. Each of these modules has an `install(router, patches)`."""

from agentreplay.intercept.clients import aiohttp, http_client, httpx, requests, urllib3

CLIENTS = (aiohttp, http_client, httpx, requests, urllib3)
