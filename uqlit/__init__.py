"""How far to trust a language model. Names load on first use, so that `import uqlit` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "InputError": "messages",
    "Prediction": "entropy",
    "PromptEnsemble": "ensemble",
    "Student": "student",
    "Task": "task",
    "Trust": "trust",
    "TrustScores": "scores",
    "TrustStudent": "trust_student",
    "distill": "distillation",
    "distill_trust": "trust_distillation",
    "evaluate": "evaluation",
    "load": "loading",
    "load_benchmark": "benchmarks",
    "load_model": "models.loading",
    "load_sample": "benchmarks",
}
_MODULES = ("baselines", "bayespe", "dirichlet", "entropy", "metrics")

__all__ = [
    "InputError",
    "Prediction",
    "PromptEnsemble",
    "Student",
    "Task",
    "Trust",
    "TrustScores",
    "TrustStudent",
    "distill",
    "distill_trust",
    "evaluate",
    "load",
    "load_benchmark",
    "load_model",
    "load_sample",
]

if TYPE_CHECKING:
    from . import baselines as baselines
    from . import bayespe as bayespe
    from . import dirichlet as dirichlet
    from . import entropy as entropy
    from . import metrics as metrics
    from .benchmarks import load_benchmark, load_sample
    from .distillation import distill
    from .ensemble import PromptEnsemble
    from .entropy import Prediction
    from .evaluation import evaluate
    from .loading import load
    from .messages import InputError
    from .models.loading import load_model
    from .scores import TrustScores
    from .student import Student
    from .task import Task
    from .trust import Trust
    from .trust_distillation import distill_trust
    from .trust_student import TrustStudent


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module 'uqlit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
