"""The exceptions of the clients."""


class Refused(Exception):
    """The sidecar refused one call. `reason` is its word for why, such as `invalid` or `envelope_expired`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class AllArmsOff(Refused):
    """An operator has turned off every arm on offer."""


class SidecarDown(Exception):
    """The sidecar cannot be reached, is too slow, or does not take the token. Only `rate` raises it."""


class ProviderError(Exception):
    """Raise it in a routed call to blame the provider for what no library raises, such as an empty answer."""
