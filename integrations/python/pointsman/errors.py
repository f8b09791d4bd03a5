"""The exceptions of the clients."""


class Refused(Exception):
    """The sidecar refused one call. `reason` is its error code, such as `invalid` or `envelope_expired`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class AllArmsOff(Refused):
    """An operator has turned off every arm on offer."""


class SidecarDown(Exception):
    """The sidecar cannot be reached, is too slow, or rejects the token. Only `rate` raises it."""


class ProviderError(Exception):
    """Raise it in a routed call for a provider's fault that raises nothing by itself, such as an empty answer."""
