"""The table of models. A model's file is imported only when it is used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ecx.models.base import Model

MODELS = {
    "indep": "two_step.Indep",
    "inter_ce": "two_step.InterCE",
    "inter_ec": "two_step.InterEC",
    "slsn": "slsn.Slsn",
    "bc_lstm": "bc_lstm.BcLstm",
    "cmn": "cmn.Cmn",
    "txl": "txl.Txl",
    "eacl": "eacl.Eacl",
    "ket": "ket.Ket",
    "hybrid": "hybrid.Hybrid",
    "hief": "hief.Hief",
    "joint": "joint.Joint",
}


def model_class(name: str) -> "type[Model]":
    module, _, attribute = MODELS[name].partition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
