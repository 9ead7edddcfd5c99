"""Settings. settings.py says which there are, and layers.py where their values come from."""

from dagwarden.config.layers import Choice, choose, load_settings
from dagwarden.config.settings import (
    ATTRIBUTE_NAME,
    MAIL_ADDRESS,
    NAMES,
    SERVICE_SETTINGS,
    Settings,
)
from dagwarden.config.site import Site

__all__ = [
    "ATTRIBUTE_NAME",
    "MAIL_ADDRESS",
    "NAMES",
    "SERVICE_SETTINGS",
    "Choice",
    "Settings",
    "Site",
    "choose",
    "load_settings",
]
