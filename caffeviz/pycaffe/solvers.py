"""pycaffe's solver classes. As in pycaffe, the class decides the update rule, and ``get_solver`` asks the file."""

import copy
import warnings

import caffeviz
from caffeviz.io import read_solver_params_from_text_file, upgrade_solver
from caffeviz.io.protos import StrPath
from caffeviz.proto import SolverParameter
from caffeviz.pycaffe.net import Net


def _read(source: StrPath | SolverParameter) -> tuple[SolverParameter, StrPath | None]:
    """The solver's settings, and the file that they are from, if any."""
    if isinstance(source, SolverParameter):
        return upgrade_solver(copy.deepcopy(source)), None
    return read_solver_params_from_text_file(source), source


class _Solver(caffeviz.SGDSolver):
    net_class = Net
    type: str | None = None

    def __init__(self, filename: StrPath | SolverParameter) -> None:
        param, file = _read(filename)
        if self.type and param.HasField("type") and param.type != self.type:
            warnings.warn(
                f"{file or 'it'} asks for {param.type}, but {self.type}Solver runs {self.type}, as it does in "
                "pycaffe; get_solver follows the file",
                stacklevel=2,
            )
        param.type = self.type = self.type or param.type
        super().__init__(param, file=file)


class SGDSolver(_Solver):
    type = "SGD"


class NesterovSolver(_Solver):
    type = "Nesterov"


class AdaGradSolver(_Solver):
    type = "AdaGrad"


class RMSPropSolver(_Solver):
    type = "RMSProp"


class AdaDeltaSolver(_Solver):
    type = "AdaDelta"


class AdamSolver(_Solver):
    type = "Adam"


def get_solver(filename: StrPath | SolverParameter) -> caffeviz.SGDSolver:
    """A solver of the class that the file's ``type`` names."""
    classes = {cls.type: cls for cls in _Solver.__subclasses__()}
    return classes.get(_read(filename)[0].type, _Solver)(filename)
