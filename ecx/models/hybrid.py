"""Transformer-XL over turns, classified by EACL's anchors."""

from typing import ClassVar

from flax import linen as nn

from ecx.models.eacl import ANCHOR_DEFAULTS, Eacl
from ecx.models.txl import TurnsInContext, Txl


class Hybrid(Eacl):
    defaults: ClassVar = Txl.defaults | ANCHOR_DEFAULTS

    @property
    def lookback(self) -> int:
        return TurnsInContext.lookback(self.config)

    def body(self) -> nn.Module:
        return TurnsInContext.of(self.config)
