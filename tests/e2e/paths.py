"""Where the binary and the committed models lie."""

from pathlib import Path

from loadtest.model_folder import ModelFolder

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
EXAMPLE_REPOSITORY = DEPLOY / "models"
DIGITS_MODEL = EXAMPLE_REPOSITORY / "digits" / "1" / "model.onnx"

FIXTURES = {
    name: ModelFolder(ROOT / "tests" / "fixtures" / name)
    for name in ("deep_wide", "mlp", "bert", "resnet", "mobilenet", "dlrm")
}
