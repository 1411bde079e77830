"""Who feels what, why, and what comes next, in one pass."""

from ecx.models.joint.model import Joint

__all__ = ["Joint"]
