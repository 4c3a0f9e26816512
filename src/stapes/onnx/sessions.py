"""The one place that imports onnxruntime, so that it never reports home and its errors name the file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.errors import ArgumentError, CannotAccelerateError, ModelError, raise_if_out_of_memory
from stapes.protocols import LoadSettings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read once, while the library loads.
import onnxruntime

onnxruntime.disable_telemetry_events()

_FATAL_ONLY = 4  # Every failure also arrives as an exception.
_LARGEST_SIZE = 8192  # Of a width, or a number of bins, heads or layers. Buffers are made to these sizes.
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True, slots=True)
class Port:
    """An input or output of a graph. An axis that is not fixed has a name or None in place of its size."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]


class Session:
    """A graph that is ready to run, from any number of threads."""

    def __init__(
        self,
        graph: Path | bytes,
        settings: LoadSettings,
        *,
        name: str | None = None,
        optimize: bool = True,
        plan_memory: bool = True,
        weights_folder: str | None = None,
    ) -> None:
        """Open a file, or a serialised graph that errors will call `name` and whose weights are in `weights_folder`.

        Planning memory saves a few percent, but keeps a plan for each shape of input for ever, so it suits few shapes.
        """
        self._is_ours = isinstance(graph, bytes) and not name
        self.name = "the prepared graph" if self._is_ours else name or str(graph)
        check_providers(settings.providers)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.inter_op_num_threads = 1
        options.enable_mem_pattern = plan_memory
        options.log_severity_level = _FATAL_ONLY
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if weights_folder:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", weights_folder)
        # Workers may spin between the operators of one call, but never between calls.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, settings.providers, enable_fallback=False)
            self.inputs = _ports(self._session.get_inputs())
            self.outputs = _ports(self._session.get_outputs())
            self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        except Exception as error:  # onnxruntime's errors share no base class.
            raise self._failure(error, "is not a usable ONNX model; get it again") from error

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str] | None = None) -> list[NDArray[Any]]:
        try:
            results: list[NDArray[Any]] = self._session.run(outputs, inputs)
        except Exception as error:
            raise self._failure(error) from error
        return results

    def require(self, role: str, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        """Refuse a graph that lacks the ports of its `role`, such as "Canary's encoder"."""
        missing = [name for name in inputs if name not in self.inputs]
        missing += [name for name in outputs if name not in self.outputs]
        if missing:
            raise ModelError(
                f"{self.name} is not {role}, because it has no {missing[0]}; use the file published as such"
            )

    def size_of(self, name: str, axis: int, default: int | None = None) -> int:
        """The fixed size of an input's axis."""
        shape = self.inputs[name].shape
        size = shape[axis] if axis < len(shape) and isinstance(shape[axis], int) else default
        if not isinstance(size, int):
            raise ModelError(f"{self.name} does not state the size of {name}; use other ONNX files")
        if not 0 < size <= _LARGEST_SIZE:
            raise ModelError(f"{self.name} gives {name} the impossible size {size}; get it again")
        return size

    def stated_width(self, name: str) -> int | None:
        """The size of an output's last axis, unless the exporter left that open."""
        shape = self.outputs[name].shape
        return shape[-1] if shape and isinstance(shape[-1], int) else None

    def _failure(self, error: Exception, verdict: str = "fails when run; use other ONNX files") -> Exception:
        raise_if_out_of_memory(error, self.name)
        cause = " ".join(str(error).split())[-300:]
        if self._is_ours:
            return CannotAccelerateError(f"{self.name} does not run ({cause})")
        return ModelError(f"{self.name} {verdict} ({cause})")


class Binding:
    """Arrays that a session reads and writes in place on every run. It belongs to one thread at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._binding = session._session.io_binding()
        self._arrays: dict[tuple[str, str], NDArray[Any]] = {}  # onnxruntime holds only their addresses.

    def input(self, name: str, array: NDArray[Any]) -> None:
        self._binding.bind_input(name, *self._hold("input", name, array))

    def output(self, name: str, array: NDArray[Any]) -> None:
        self._binding.bind_output(name, *self._hold("output", name, array))

    def run(self) -> None:
        try:
            self._session._session.run_with_iobinding(self._binding)
        except Exception as error:
            raise self._session._failure(error) from error

    def _hold(self, direction: str, name: str, array: NDArray[Any]) -> tuple[object, ...]:
        if not array.flags.c_contiguous:
            raise ValueError(f"the array bound to {name} must be contiguous")
        self._arrays[direction, name] = array
        return "cpu", 0, array.dtype, array.shape, array.ctypes.data


def _ports(declared: Sequence[Any]) -> dict[str, Port]:
    def dtype(onnx_type: str) -> np.dtype[Any]:
        element = onnx_type.removeprefix("tensor(").removesuffix(")")
        return np.dtype(_NUMPY_NAMES.get(element, element))

    return {port.name: Port(port.name, dtype(port.type), tuple(port.shape)) for port in declared}


def check_providers(providers: Sequence[str]) -> None:
    available = onnxruntime.get_available_providers()
    for provider in providers:
        if provider not in available:
            raise ArgumentError(f"this onnxruntime has no {provider}; it offers {', '.join(available)}")
