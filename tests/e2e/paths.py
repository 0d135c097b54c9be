"""Where the binary and the committed models lie."""

from pathlib import Path

from loadtest.model_folder import ModelFolder

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
EXAMPLE_REPOSITORY = DEPLOY / "models"
DIGITS_MODEL = EXAMPLE_REPOSITORY / "digits" / "1" / "model.onnx"

FIXTURE_ROOT = ROOT / "tests" / "fixtures"
FIXTURES = {
    name: ModelFolder(FIXTURE_ROOT / name)
    for family in (
        ("deep_wide", "mlp", "dlrm", "dcn", "deepfm", "two_tower", "ft_transformer"),
        ("bert", "sasrec", "gpt2", "llama", "lstm", "gru", "audio"),
        ("resnet", "mobilenet", "efficientnet", "convnext", "vit", "unet"),
    )
    for name in family
}
CLASSICAL_MODELS = {model.stem: model for model in sorted(FIXTURE_ROOT.glob("classical/*.onnx"))}
assert CLASSICAL_MODELS, "without them their tests would pass by being skipped"
