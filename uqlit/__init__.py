"""How far to trust a language model. Names load on first use, so that `import uqlit` needs no torch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from .core.moved import MOVED as _MOVED
from .core.moved import forward_moved_modules as _forward_moved_modules

__version__ = "0.2.0"

_forward_moved_modules()

# See "Sharing the cores" in nbs/internals/models/local/cpu.ipynb.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# See "Kernels for each shape" there.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

_HOMES = {
    "ArrayTeacher": "teachers.array",
    "BlendedEnsemble": "teachers.blend",
    "Check": "checking.teacher",
    "CheckScores": "checking.scores",
    "CheckStudent": "students.checker",
    "Classifier": "estimator",
    "EmbeddingEnsemble": "teachers.embeddings",
    "ExportedStudent": "students.exported",
    "InputError": "core.messages",
    "LaplaceLoRA": "teachers.laplace",
    "LoRAEnsemble": "teachers.adapters",
    "Prediction": "core.prediction",
    "PromptEnsemble": "teachers.prompts",
    "SetRule": "core.rules",
    "Student": "students.classifier",
    "Task": "data.task",
    "Threshold": "core.rules",
    "Trust": "trust.scorer",
    "TrustScores": "trust.scores",
    "TrustStudent": "students.trust_predictor",
    "choose_sets": "evaluation.conformal",
    "choose_threshold": "evaluation.thresholds",
    "distill": "students.distillation",
    "distill_check": "students.check_distillation",
    "distill_trust": "students.trust_distillation",
    "evaluate": "metrics",
    "grade": "checking.grader",
    "intervals": "evaluation.comparison",
    "load": "students.loading",
    "load_benchmark": "data.datasets",
    "load_model": "models.loading",
    "load_sample": "data.datasets",
    "review": "evaluation.review",
}
_MODULES = ("baselines", "bayespe", "dirichlet", "entropy", "metrics", "ood", "plots")

__all__ = [
    "ArrayTeacher",
    "BlendedEnsemble",
    "Check",
    "CheckScores",
    "CheckStudent",
    "Classifier",
    "EmbeddingEnsemble",
    "ExportedStudent",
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
    "distill_check",
    "distill_trust",
    "evaluate",
    "grade",
    "intervals",
    "load",
    "load_benchmark",
    "load_model",
    "load_sample",
    "review",
]

if TYPE_CHECKING:
    from . import baselines as baselines
    from . import bayespe as bayespe
    from . import dirichlet as dirichlet
    from . import entropy as entropy
    from . import metrics as metrics
    from . import ood as ood
    from . import plots as plots
    from .checking.grader import grade
    from .checking.scores import CheckScores
    from .checking.teacher import Check
    from .core.messages import InputError
    from .core.prediction import Prediction
    from .core.rules import SetRule, Threshold
    from .data.datasets import load_benchmark, load_sample
    from .data.task import Task
    from .estimator import Classifier
    from .evaluation.comparison import intervals
    from .evaluation.conformal import choose_sets
    from .evaluation.review import review
    from .evaluation.thresholds import choose_threshold
    from .metrics import evaluate
    from .models.loading import load_model
    from .students.check_distillation import distill_check
    from .students.checker import CheckStudent
    from .students.classifier import Student
    from .students.distillation import distill
    from .students.exported import ExportedStudent
    from .students.loading import load
    from .students.trust_distillation import distill_trust
    from .students.trust_predictor import TrustStudent
    from .teachers.adapters import LoRAEnsemble
    from .teachers.array import ArrayTeacher
    from .teachers.blend import BlendedEnsemble
    from .teachers.embeddings import EmbeddingEnsemble
    from .teachers.laplace import LaplaceLoRA
    from .teachers.prompts import PromptEnsemble
    from .trust.scorer import Trust
    from .trust.scores import TrustScores


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in _MODULES or name in _MOVED:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module 'uqlit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
