"""The options with which `init` and `atomize` ask for a forecast."""

from hinctl.errors import InputError
from hinctl.schema.models import TaskSettings
from hinctl.schema.strict import parse_settings


def forecast_settings(target: str | None, **options: str | None) -> dict[str, str]:
    """As a schema's task has them, or empty if no forecast is asked for."""
    given = {name: str(value) for name, value in options.items() if value is not None}
    if not given:
        return {}
    if target:
        raise InputError(f"--target and --{next(iter(given))} ask for different tasks. Remove one.")
    for name in ("forecast", "over", "horizon"):
        if name not in given:
            raise InputError(f"A forecast needs --{name}, as in: --forecast customer --over order --horizon 30d")
    parse_settings(TaskSettings, given, "--")
    return given
