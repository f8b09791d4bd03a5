"""Routes a LiteLLM proxy's model groups through `learner sidecar`. The proxy's config names `pointsman.handler`."""

from pointsman.async_client import AsyncClient
from pointsman.litellm.cors import expose_headers
from pointsman.litellm.hooks import HEADERS, Handler

__all__ = ["handler"]

handler = Handler(AsyncClient())
expose_headers(HEADERS)
