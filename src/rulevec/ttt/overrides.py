"""A stage's fields, each of which stands in for one setting."""

from dataclasses import field, fields
from typing import Any

from rulevec.arguments import expect
from rulevec.ttt.settings import Settings


def overrides(setting: str) -> Any:
    """Declare a field that replaces `setting` within its stage, unless it is None."""
    return field(default=None, metadata={"setting": setting})


def overridden(stage: Any) -> dict[str, Any]:
    """Collect the settings that `stage` was given, and check their types and ranges."""
    found = {}
    for each in fields(stage):
        value, setting = getattr(stage, each.name), each.metadata.get("setting")
        expect(each.name, value, each.type)
        if setting and value is not None and not callable(value):
            found[setting] = Settings.check(setting, value, called=each.name)
    return found
