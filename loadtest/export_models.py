"""Exports the benchmark models: ./dev python --large -m loadtest.export_models [NAME ...]"""

import argparse
from pathlib import Path

from loadtest.model_folder import BENCHMARK_ROOT, ModelFolder
from loadtest.models.catalog import BENCHMARK_MODELS
from loadtest.onnx_export import export_folder
from loadtest.pt2_export import export_program, save_compactly


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARK_MODELS))
    parser.add_argument("--output", type=Path, default=BENCHMARK_ROOT)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARK_MODELS]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    for name in arguments.names or BENCHMARK_MODELS:
        folder = ModelFolder(arguments.output / name)
        recipe = BENCHMARK_MODELS[name]()
        export_folder(recipe, folder)
        save_compactly(export_program(recipe), folder.archive("saved"))
        print(f"exported {folder.path}", flush=True)


if __name__ == "__main__":
    main()
