"""How far to trust a language model. Names load on first use, so that `import uqlit` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "ArrayTeacher": "array_teacher",
    "InputError": "messages",
    "LaplaceLoRA": "laplace",
    "LoRAEnsemble": "adapter_ensemble",
    "Prediction": "entropy",
    "PromptEnsemble": "ensemble",
    "SetRule": "rules",
    "Student": "student",
    "Task": "task",
    "Threshold": "rules",
    "Trust": "trust",
    "TrustScores": "scores",
    "TrustStudent": "trust_student",
    "choose_sets": "conformal",
    "choose_threshold": "thresholds",
    "distill": "distillation",
    "distill_trust": "trust_distillation",
    "evaluate": "evaluation",
    "intervals": "comparison",
    "load": "loading",
    "load_benchmark": "benchmarks",
    "load_model": "models.loading",
    "load_sample": "benchmarks",
}
_MODULES = ("baselines", "bayespe", "dirichlet", "entropy", "metrics", "ood", "plots")

__all__ = [
    "ArrayTeacher",
    "InputError",
    "LaplaceLoRA",
    "LoRAEnsemble",
    "Prediction",
    "PromptEnsemble",
    "SetRule",
    "Student",
    "Task",
    "Threshold",
    "Trust",
    "TrustScores",
    "TrustStudent",
    "choose_sets",
    "choose_threshold",
    "distill",
    "distill_trust",
    "evaluate",
    "intervals",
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
    from . import ood as ood
    from . import plots as plots
    from .adapter_ensemble import LoRAEnsemble
    from .array_teacher import ArrayTeacher
    from .benchmarks import load_benchmark, load_sample
    from .comparison import intervals
    from .conformal import choose_sets
    from .distillation import distill
    from .ensemble import PromptEnsemble
    from .entropy import Prediction
    from .evaluation import evaluate
    from .laplace import LaplaceLoRA
    from .loading import load
    from .messages import InputError
    from .models.loading import load_model
    from .rules import SetRule, Threshold
    from .scores import TrustScores
    from .student import Student
    from .task import Task
    from .thresholds import choose_threshold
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
