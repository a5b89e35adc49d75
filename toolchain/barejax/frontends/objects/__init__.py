"""An object with state as a program: each method becomes a pure function of the attributes that change."""

from barejax.frontends.objects.capture import CapturedObject, capture_object
from barejax.frontends.objects.state import ObjectState

__all__ = ["CapturedObject", "ObjectState", "capture_object"]
