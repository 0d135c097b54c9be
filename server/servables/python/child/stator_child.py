"""Runs one instance of a model.py for the server: stator_child.py FOLDER VERSION FILE."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import traceback
import types
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import triton_python_backend_utils as pb_utils
from stator_channel import Packet, PacketWriter, channel, to_json


class Instance:
    """Each method is a command, and returns what its answer has after the kind, as JSON."""

    def __init__(self, folder: Path, version: str, file: Path) -> None:
        self._folder, self._version, self._file = folder, version, file
        self._model: Any = None

    @functools.cached_property
    def _model_class(self) -> Any:
        # As a member of a package named after its version, so that relative imports work.
        package = sys.modules[self._version] = types.ModuleType(self._version)
        package.__path__ = [str(self._file.parent)]
        sys.path += [str(self._file.parent), str(self._folder)]
        name = f"{self._version}.{self._file.stem}"
        spec = importlib.util.spec_from_file_location(name, self._file)
        if spec is None or spec.loader is None:
            raise ImportError(f"{self._file.name} is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if not hasattr(getattr(module, "TritonPythonModel", None), "execute"):
            raise AttributeError(f"{self._file.name} has no TritonPythonModel with an execute()")
        return module.TritonPythonModel

    @functools.cached_property
    def _loop(self) -> Any:
        import asyncio  # Slow to import, and few models need it.

        return asyncio.new_event_loop()

    def _result(self, returned: Any) -> Any:
        is_pending = not isinstance(returned, list) and isinstance(returned, Awaitable)
        return self._loop.run_until_complete(returned) if is_pending else returned

    def configure(self, config_json: str) -> str:
        config = pb_utils.ModelConfig(config_json)
        if hasattr(self._model_class, "auto_complete_config"):
            config = self._model_class.auto_complete_config(config)
            if not isinstance(config, pb_utils.ModelConfig):
                raise TypeError("auto_complete_config() must return the ModelConfig")
        return f',"config":{to_json(str(config))}'

    def initialize(self, arguments: dict[str, str]) -> str:
        self._model = self._model_class()
        if hasattr(self._model, "initialize"):
            self._result(
                self._model.initialize({**arguments, "model_repository": str(self._folder)})
            )
        return ""

    def execute(self, packet: Packet, writer: PacketWriter) -> str:
        entries = packet.head["execute"]
        requests = []
        for place, entry in enumerate(entries):
            requests.append(pb_utils.InferenceRequest.from_packet(packet, entry, place))
        responses = self._result(self._model.execute(requests))
        if not isinstance(responses, (list, tuple)) or len(responses) != len(entries):
            raise TypeError(f"execute() must return a list of {len(entries)} InferenceResponse")
        described = []
        for place, response in enumerate(responses):
            described.append(_describe(response, entries[place][-1], writer))
        return f',"responses":[{",".join(described)}]'

    def finalize(self) -> str:
        if hasattr(self._model, "finalize"):
            self._result(self._model.finalize())
        return ""


def _describe(response: object, wanted: list[str], writer: PacketWriter) -> str:
    """The entries of its outputs, or an object with its error."""
    if not isinstance(response, pb_utils.InferenceResponse):
        raise TypeError(f"execute() returned {type(response)} for an InferenceResponse")
    if error := response.error():
        return to_json({"error": [error.code(), error.message()]})
    entries = []
    for tensor in response.output_tensors():
        name, datatype, array = tensor.parts()
        if name in wanted:
            entries.append(writer.add(name, datatype, array))
    return f"[{','.join(entries)}]"


def _obey(instance: Instance, packet: Packet, writer: PacketWriter) -> str:
    if "execute" in packet.head:
        return instance.execute(packet, writer)
    if "configure" in packet.head:
        return instance.configure(packet.head["configure"])
    if "initialize" in packet.head:
        return instance.initialize(packet.head["initialize"])
    return instance.finalize()


def main() -> None:
    folder, version, file = Path(sys.argv[1]).absolute(), sys.argv[2], Path(sys.argv[3]).absolute()
    del sys.argv[1:]  # A model may parse them.
    # The processes that the model starts inherit these.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    os.environ["TRITON_MODEL_DIR"] = str(folder / version)
    instance = Instance(folder, version, file)
    server = channel()
    while True:
        packet, writer = server.take(None), PacketWriter()
        try:
            server.send(f'{{"kind":"done"{_obey(instance, packet, writer)}}}', writer)
        except Exception as error:
            pb_utils.Logger.log_error(traceback.format_exc().rstrip())
            server.send(to_json({"kind": "done", "failure": f"{type(error).__name__}: {error}"}))


if __name__ == "__main__":
    main()
